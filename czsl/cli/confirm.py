from typing import Any

import click

from czsl.cli import options, output, studies


@click.command("confirm")
@options.stored_study_flags
@options.effort_flags
@options.resource_flags
@options.as_json
def command(**flags: Any) -> None:
    """Rerun a search's leaders and the default on fresh seeds, pick one, and test it.

    The flags of `czsl search` choose the study, if --out holds several.
    """
    with output.answer(flags["as_json"]) as answer:
        from czsl.search.selection import only_study, without_outranked_quick

        plan = only_study(without_outranked_quick(studies.matching(flags))).plan
        from czsl.methods import learner_class
        from czsl.search.confirmation import Effort, confirm
        from czsl.search.planning import with_data
        from czsl.search.runtime import Runtime

        learner_class(plan.method)
        with Runtime(studies.resources(flags), [plan.method]) as runtime:
            (plan,) = with_data([plan], flags["data_root"])
            with studies.session(flags, plan, runtime) as session:
                record = confirm(session, studies.from_flags(Effort, flags))
        studies.show_confirmation(session.study, record)
        studies.show_best(session.study, flags)
        answer |= studies.confirmation_answer(session.study)
