"""Settings, presets and study files. Nothing here imports torch."""
