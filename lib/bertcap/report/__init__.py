"""Tables, figures and notebook displays. Nothing here can change a trained model or a score."""
