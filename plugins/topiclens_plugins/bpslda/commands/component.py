"""The argument parser of `topiclens bpslda`. Actions are imported lazily, as they need torch."""

import argparse
from pathlib import Path

import attrs

from topiclens import toolkit


@attrs.frozen(kw_only=True)
class BpsldaCommand:
    """Trains BP-sLDA on texts or records, predicts with it, and shows its evidence."""

    def configure(self, parser: argparse.ArgumentParser) -> None:
        subparsers = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
        train_parser = subparsers.add_parser(
            "train", help="train a model, and score it on held-out rows"
        )
        predict_parser = subparsers.add_parser("predict", help="write each row's prediction")
        evidence_parser = subparsers.add_parser(
            "evidence", help="show the terms behind each prediction"
        )
        for action_parser in (train_parser, predict_parser, evidence_parser):
            if action_parser is not train_parser:
                action_parser.add_argument("model", metavar="MODEL", type=Path)
            action_parser.add_argument("data", metavar="DATA")
            action_parser.add_argument("--text-column", metavar="COLUMN")
            action_parser.add_argument("--device", default="auto")
            toolkit.add_set(action_parser)

        train_parser.add_argument("--out", metavar="MODEL", type=Path, required=True)
        train_parser.add_argument("--label-column", metavar="COLUMN")
        train_parser.add_argument(
            "--task",
            choices=["classification", "regression", "unsupervised"],
            default="classification",
        )
        train_parser.add_argument(
            "--record-columns",
            metavar="A,B",
            default="",
            help="read records: each cell of these is a term",
        )
        train_parser.add_argument(
            "--cluster-column",
            metavar="COLUMN",
            help="keeps related rows on one side of each split",
        )
        train_parser.add_argument(
            "--test-fraction",
            type=float,
            default=0.2,
            metavar="SHARE",
            help="held out to score on (default: 0.2)",
        )
        train_parser.add_argument("--no-baselines", action="store_true", help="score BP-sLDA alone")
        train_parser.add_argument("--seed", type=int, default=0)

        predict_parser.add_argument("--out", metavar="FILE.csv", type=Path, required=True)
        predict_parser.add_argument("--id-column", metavar="COLUMN")

        evidence_parser.add_argument(
            "--out", metavar="DIR", type=Path, default=Path("topiclens-report")
        )
        evidence_parser.add_argument("--truth-column", metavar="COLUMN")
        evidence_parser.add_argument(
            "--label", help="the class to explain (default: each row's prediction)"
        )
        evidence_parser.add_argument(
            "--against",
            metavar="LABEL",
            help="the class to contrast it with (default: the runner-up)",
        )
        evidence_parser.add_argument(
            "--top", type=int, default=3, metavar="N", help="terms for each side"
        )
        evidence_parser.add_argument(
            "--show", type=int, default=10, metavar="N", help="rows to print"
        )
        evidence_parser.add_argument(
            "--row", type=int, default=0, help="the data row that the figures show"
        )

    def run(self, arguments: argparse.Namespace) -> int:
        if arguments.action == "train":
            from topiclens_plugins.bpslda.commands.train import run_train

            run_train(arguments)
        elif arguments.action == "predict":
            from topiclens_plugins.bpslda.commands.predict import run_predict

            run_predict(arguments)
        else:
            from topiclens_plugins.bpslda.commands.evidence import run_evidence

            run_evidence(arguments)
        return 0
