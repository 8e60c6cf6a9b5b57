"""From a study file to executed notebooks. Imports no torch."""
