"""Huawei CANN."""
