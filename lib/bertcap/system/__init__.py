"""Files, downloads, devices and progress: what the other packages need of the machine."""
