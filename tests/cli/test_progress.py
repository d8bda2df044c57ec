import io

from rich.console import Console

from allready.runner.progress import Progress

TASKS = [
    ("Survey the node", "allready.cluster.survey", "ok"),
    ("Listen", "allready.cluster.probe", "ok"),
    ("Probe", "allready.cluster.probe", "ok"),
    ("Write the hosts file", "allready.cluster.hosts", "changed"),
]


def piped(verbose):
    console = Console(file=io.StringIO(), force_terminal=False)
    progress = Progress(console, console, verbose)
    with progress.showing():
        for task, action, word in TASKS:
            for node in ("n1", "n2"):
                progress.started(node, task, action)
                progress.finished(node, task, word, action)
    return console.file.getvalue().splitlines()


def test_a_pipe_gets_a_line_for_each_phase_and_with_v_for_each_node_and_task():
    assert piped(verbose=False) == [
        "Reading the nodes ...",
        "Trying the paths between them ...",
        "Write the hosts file: changed on n1, n2",
    ]
    assert [line.split(maxsplit=2) for line in piped(verbose=True)] == [
        [node, word, task] for task, _, word in TASKS for node in ("n1", "n2")
    ]
