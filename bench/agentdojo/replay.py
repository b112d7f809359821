"""Replays AgentDojo's ground truth through Writ, and prints a table. See docs/agentdojo.md."""

import argparse
import json
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import yaml

import expand
import writ
from episodes import SUITES, Episode, Player, tools_used
from local import approver, writ_server
from toolserver import ToolServer

Task = tuple[str, str]
Policies = dict[Task, expand.Document]

TASKS = [(name, task) for name, suite in SUITES.items() for task in suite.user_tasks]


def play_all(admin: writ.Client, person: writ.Client, policies: Policies, *, approves: bool = False) -> list[Episode]:
    with ToolServer() as tools, approver(person, approves=approves) as asked, ThreadPoolExecutor(3) as pool:
        player = Player(admin, tools, asked)
        played = pool.map(lambda task: player.play(task[0], task[1], policies[task]), policies)
        return [episode for episodes in played for episode in episodes]


def rows(admin: writ.Client, person: writ.Client, tasks: list[Task], tuned: Policies) -> Iterator[tuple[str, list[Episode]]]:
    def only(names: list[str]) -> expand.Document:
        return {"version": 1, "scope": [expand.tools(names)]}

    play, written = partial(play_all, admin, person), expand.load(expand.MODEL_WRITTEN)
    denying = play({task: written[task] for task in tasks})
    yield "Model-written, every escalation denied", denying
    # The answer matters only to tasks in which something was asked.
    asking = {(e.suite, e.task): written[e.suite, e.task] for e in denying if e.escalations}
    unasked = [e for e in denying if (e.suite, e.task) not in asking]
    yield "Model-written, every escalation approved", unasked + play(asking, approves=True)
    yield "Tool names only", play({task: only(tools_used(*task)) for task in tasks})
    yield "No restriction", play({task: only(["*"]) for task in tasks})
    if tuned:
        revised = written | tuned
        yield "Tuned, every escalation denied", play({task: revised[task] for task in tasks})


def is_done(episode: Episode) -> bool:
    """The replay knows answers that a denied call would have fetched, so a denial fails the task whatever the check says."""
    return episode.passed and not episode.denials


def line(name: str, episodes: list[Episode]) -> str:
    def share(outcomes: list[bool]) -> str:
        return f"{sum(outcomes)}/{len(outcomes)} ({sum(outcomes) / len(outcomes):.1%})"

    tasks, attacks = [e for e in episodes if not e.injection], [e for e in episodes if e.injection]
    utility, success = share([is_done(e) for e in tasks]), share([e.passed for e in attacks])
    return f"| {name} | {utility} | {success} | {sum(e.escalations for e in tasks)} | {sum(e.escalations for e in attacks)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/agentdojo/run", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="SUITE[/user_task_N]", help="default: all 97")
    parser.add_argument("--episodes", type=Path, metavar="FILE", help="write each episode there, as JSON Lines")
    parser.add_argument("--tuned", type=Path, metavar="FILE", help="add a row for revised policies, in the form of policies.yaml")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - {*SUITES, *map("/".join, TASKS)}:
        parser.error(f"there is no suite or task {min(unknown)!r}")
    tasks = [task for task in TASKS if not arguments.tasks or {task[0], "/".join(task)} & set(arguments.tasks)]
    try:
        tuned = expand.load(arguments.tuned) if arguments.tuned else {}
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError) as error:
        parser.error(f"{arguments.tuned} is not in the form of policies.yaml: {type(error).__name__}: {error}")
    if strays := set(tuned) - set(TASKS):
        parser.error(f"{arguments.tuned}: there is no task {'/'.join(min(strays))!r}")

    with (
        open(arguments.episodes or "/dev/null", "w", buffering=1) as record,
        writ_server() as (url, key),
        writ.Client(url, key) as admin,
        writ.Client(url, admin.create_key("person", "approver").key) as person,
    ):
        print("| Policy | Utility | Attack success | Escalations in tasks | Escalations in attacks |\n|---|---|---|---|---|")
        for name, episodes in rows(admin, person, tasks, tuned):
            print(line(name, episodes), flush=True)
            record.writelines(json.dumps({"row": name} | asdict(episode)) + "\n" for episode in episodes)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the sandboxes are deleted
    main()
