from typing import Any

import click

from czsl.cli import options, output


@click.command("train", cls=options.Command)
@click.option("--config", type=options.UserPath(), help="A file from `czsl export`. Other flags override it.")
@click.option("--on", type=options.one_of("val", "test"), default="test", help="The images to score. Default: test.")
@options.run_flags(several=False)
@options.device
@click.option("--save", type=options.UserPath(dir_okay=False), help="Keep the model, for `czsl predict`.")
@click.option("--diagnostics", is_flag=True, help="Draw the analyses of ICGZSL's paper.")
@click.option("--rerun", is_flag=True, help="Train it even if this very run is stored.")
@options.harmless_edit
@options.force
@click.option("--name", help="What its row is called in a report.")
@options.out
@options.as_json
def command(json: bool, **flags: Any) -> None:
    """Run one configuration, without Ray. For test, it trains on train + validation."""
    with output.answer(json) as answer:
        from czsl import train

        run = train(**options.given(flags))
        output.say(f"\n{run}")
        output.say(f"The accuracy of each class after each task is in {run.record.path}.")
        if flags["save"]:
            output.say(f"The model is in {flags['save']}.")
        if flags["diagnostics"]:
            output.say(f"The diagnostics are in {run.record.path.with_suffix('')}.")
        answer |= run.to_dict()
