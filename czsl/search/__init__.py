"""Searches and their confirmation. Only here are Ray, Optuna and MLflow used."""

import os

# The libraries read these as they are imported. Nothing reports home, and nothing prints but czsl.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_AIR_NEW_OUTPUT="0",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true",
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
)

# Tune reads these later, but a variable added once Ray runs can crash its threads, which read the environment.
os.environ.update(
    TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
    TUNE_DISABLE_SIGINT_HANDLER="1",
    TUNE_DISABLE_STRICT_METRIC_CHECKING="1",
    TUNE_GLOBAL_CHECKPOINT_S="1e9",  # the journal is the record, so Tune need not keep its own
    TUNE_MAX_PENDING_TRIALS_PG="10000",  # the dispatcher sets the limit
    RAY_CHDIR_TO_TRIAL_DIR="0",
)
