"""AMD HIP."""
