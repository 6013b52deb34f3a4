"""Prints the scalars that TensorBoard's loader finds in a run directory, as JSON: {tag: [[step, value], ...]}."""

import json
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def main(directory: str) -> None:
    # Without purging, a step that was written twice would show twice.
    events = EventAccumulator(directory, size_guidance={"scalars": 0}, purge_orphaned_data=False)
    events.Reload()
    scalars = {tag: [[point.step, point.value] for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    json.dump(scalars, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
