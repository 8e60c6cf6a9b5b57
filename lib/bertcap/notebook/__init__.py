"""What each notebook takes from the library, so that it needs one import. Nothing is defined here."""
