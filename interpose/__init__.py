"""See and change the kernel launches of unmodified HIP and CANN programs."""
