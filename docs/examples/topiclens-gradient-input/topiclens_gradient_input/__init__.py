"""The hooks. Every topiclens command imports this file, so it must not import torch."""

import topiclens

TOPICLENS_API = 1


@topiclens.hookimpl
def topiclens_attribution() -> list[topiclens.Component]:
    return [
        topiclens.Component(
            name="gradient-input",
            target="topiclens_gradient_input.component:GradientInput",
            summary="gradient times input on word embeddings, with captum",
        )
    ]
