"""Training the network that reads a scene's light, on scenes that are made up here."""
