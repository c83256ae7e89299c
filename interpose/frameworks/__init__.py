"""What PyTorch and other frameworks know about a launch. Framework differences end here."""
