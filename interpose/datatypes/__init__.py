"""Element types, struct layouts and C declarations."""
