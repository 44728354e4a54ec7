"""Submits a launch folder to a Ray Jobs server. Ray's own command would turn every exit code except 0 into 1."""

import asyncio
import logging
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from czsl.errors import CzslError, InputError

log = logging.getLogger(__name__)


def submit_and_follow(address: str, bundle: Path) -> int:
    """Submits the job, streams its log, and returns its exit code."""
    if not find_spec("aiohttp_cors"):
        raise InputError("Ray Jobs needs the cluster extra. Run `scripts/setup cluster`, or install '.[cluster]'.")
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    logging.getLogger("ray").setLevel(logging.ERROR)
    try:
        client = JobSubmissionClient(address)
        job = client.submit_job(entrypoint="bash search.sh", runtime_env={"working_dir": str(bundle)})
    except AuthenticationError as error:
        raise InputError(f"{address} wants the cluster's token. Point RAY_AUTH_TOKEN_PATH at a copy of it.") from error
    except (ConnectionError, ValueError) as error:
        raise InputError(
            f"No Ray Jobs server answers at {address}. Give the head's dashboard as `--address`."
        ) from error
    except RuntimeError as error:
        raise CzslError(f"{address} refused the job: {error}") from error
    log.info(
        "Submitted. The job goes on if you end this command. Follow the job with `ray job logs --follow --address %s "
        "%s`, or end it with `ray job stop`.",
        address,
        job,
    )

    async def stream_log() -> None:
        async for lines in client.tail_job_logs(job):
            sys.stderr.write(lines)

    asyncio.run(stream_log())
    info = client.get_job_info(job)
    while not info.status.is_terminal():
        time.sleep(1)
        info = client.get_job_info(job)
    if info.driver_exit_code is None:
        raise CzslError(f"The job ended as {info.status}: {info.message}")
    if info.driver_exit_code < 0:  # a signal ended the job
        return 1
    return info.driver_exit_code
