"""torch_npu launches from a queue's thread, where an operator has no tensors, module or Python line."""

from collections.abc import Mapping

VARIABLE = "TASK_QUEUE_ENABLE"
#: Tells the application's agent that the choice was ours, so that it can say so if torch_npu turns up.
MARK = "INTERPOSE_TASK_QUEUE_OFF"


def switched_off(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to set. torch_npu reads its own before our agent starts. The user's choice stands."""
    return {} if VARIABLE in environment else {VARIABLE: "0", MARK: "1"}
