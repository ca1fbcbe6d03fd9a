"""A reporter for plugin API 1, which uses only what the docs of 0.1.0 show."""

import attrs

import topiclens

TOPICLENS_API = 1


@attrs.frozen(kw_only=True)
class Brief:
    files = ("brief.txt",)

    def report(self, result, folder):
        lines = [f"{len(result.findings)} findings, {len(result.checks)} checks"]
        for view in topiclens.views(result):
            for topic in view.findings():
                words = view.driving_words(topic).tolist(), view.examples(topic).tolist()
                lines.append(f"{view.at(topic)} {view.reason(topic)} {view.lean(topic)} {words}")
            lines.append(f"{view.ranking().tolist()} {view.different_words(5).tolist()}")
        folder.write_text("brief.txt", "\n".join(lines) + "\n")


@topiclens.hookimpl
def topiclens_reporter():
    return [topiclens.Component(name="brief", target=Brief)]
