"""The flow that recommends eps or k."""

from pathlib import Path
from typing import Any

from prefect import flow

from clusterlib.flows.connect import connect
from clusterlib.flows.watched import watched
from clusterlib.pipeline.run import Run
from clusterlib.settings import Settings
from clusterlib.tasks import preparation, stages, tuning


@watched
@flow(name="pointquilt-tune", persist_result=False)
def tune_cloud(inputs: list[str | Path] | str | Path, output: str | Path, settings: Settings) -> dict[str, Any]:
    """Sweep eps or k, and return what `tune.json` holds. The parameters are those of `cluster_cloud`."""
    run = stages.inspect_inputs(inputs, output, tuning.for_sweep(settings), tuning=True)
    with run.output.claimed():
        run.output.check_free(tuning.TUNE_FILES)
        return stages.mending_damage(run, _tune)


def _tune(run: Run) -> dict[str, Any]:
    with connect(run) as workers:
        if run.store.awaits_repair():
            stages.verify_store(run, workers)
        cloud = preparation.load_cloud(run, workers)
        excerpt, sweep = tuning.plan_sweep(run, workers, cloud)
        trials = tuning.run_trials(run, workers, excerpt, sweep)
    return tuning.recommend(run, excerpt, sweep, trials)
