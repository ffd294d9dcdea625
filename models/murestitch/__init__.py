"""MureObjectStitch: painting an object into a scene from several photos of it."""
