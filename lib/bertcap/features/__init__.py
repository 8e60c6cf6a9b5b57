"""Media files to feature vectors: the only place where photos and sounds differ."""
