"""What a study would cost on this device, from a short trial of each kind of its work."""
