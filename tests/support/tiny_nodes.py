"""A custom node that gives a test's server networks small enough to train in a moment."""


class TinyCheckpoint:
    RETURN_TYPES, FUNCTION, CATEGORY = ("MODEL", "CLIP", "VAE"), "load", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def load(self):
        from networks import build_clip, build_model, build_vae

        return build_model(), build_clip(), build_vae()


NODE_CLASS_MAPPINGS = {"TinyCheckpoint": TinyCheckpoint}
