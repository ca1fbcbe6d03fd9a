"""The hooks. Every topiclens command imports this file."""

import topiclens

TOPICLENS_API = 1


@topiclens.hookimpl
def topiclens_detector() -> list[topiclens.Component]:
    return [
        topiclens.Component(
            name="letter-case",
            target="topiclens_letter_case.component:LetterCase",
            summary="a model that is much more sensitive to upper case than the other",
        )
    ]
