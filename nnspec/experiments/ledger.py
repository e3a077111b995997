"""Sharing a study among workers, so that each numbered slot is finished exactly once.

A worker claims a slot by adding a trial that names the slot and the attempt. If several do, the first in the study
wins and the others withdraw. A slot whose worker has died is claimed again, as the next attempt.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from nnspec.diagnostics import Refusal

BEAT_SECONDS = 10  # a worker in another folder is dead after six beats' silence
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED}
_MOST_DEATHS = 3  # then the trial itself is taken for the cause


def open_storage(folder: Path, url: str | None) -> BaseStorage:
    if url is None:
        lock: Any = FileLock(folder / ".study.lock", poll_interval=0.002)  # Optuna's own would outlast a kill
        return JournalStorage(JournalFileBackend(str(folder / "study.log"), lock))
    try:
        with FileLock(folder / ".study.lock"):  # two workers must not both make the tables
            return optuna.storages.get_storage(url)
    except Exception as error:  # whatever a database's driver raises
        cause = str(error.__cause__ or error).replace(url, "the URL").partition("\n")[0]
        help = "give an SQLAlchemy URL, such as postgresql://HOST/DATABASE, and install its driver"
        raise Refusal("invalid-value", f"cannot open the storage: {cause}", help=help) from None


class Ledger:
    def __init__(self, storage: BaseStorage, study: optuna.Study, folder: Path, count: int) -> None:
        self.storage, self.study, self.count = storage, study, count
        self.id, self.worker = storage.get_study_id_from_name(study.study_name), uuid.uuid4().hex
        self.locks = folder / ".workers"
        self.locks.mkdir(exist_ok=True)
        self.heard: dict[
            int, tuple[int, float]
        ] = {}  # each running trial's last beat, and when it was first seen

    @contextmanager
    def alive(self) -> Iterator[None]:
        """The system releases the lock however the process ends."""
        (self.locks / f"{self.worker}.known").touch()
        with FileLock(self.locks / self.worker):
            yield
        for trial in self.finished().values():
            if trial.state == TrialState.RUNNING:  # its worker was killed between the two writes
                self.close(trial.number)

    def slots(self) -> dict[int, list[FrozenTrial]]:
        """The winning claim of each attempt, in order."""
        found: dict[int, list[FrozenTrial]] = {}
        for trial in self.study.get_trials(deepcopy=False):
            if "slot" in trial.user_attrs:
                attempts = found.setdefault(trial.user_attrs["slot"], [])
                attempts += [trial] if trial.user_attrs["attempt"] == len(attempts) else []
        return found

    def finished(self) -> dict[int, FrozenTrial]:
        return {slot: each[-1] for slot, each in sorted(self.slots().items()) if _is_done(each[-1])}

    def claim(self) -> tuple[optuna.Trial, dict[str, Any]] | None:
        """A trial, and the values that an earlier attempt chose. None if no slot is free now."""
        while True:
            slots = self.slots()
            slot = next(
                (each for each in range(self.count) if each not in slots or self._is_free(slots[each][-1])),
                None,
            )
            if slot is None:
                return None
            earlier = slots.get(slot, [])
            if earlier and earlier[-1].state == TrialState.RUNNING:
                deaths = 1 + sum(not each.user_attrs.get("stopped") for each in earlier[:-1])
                if deaths >= _MOST_DEATHS:
                    outcome = {"status": "failed", "cause": f"its process died {deaths} times"}
                    self.close(earlier[-1].number, outcome=outcome)
                    continue
                self.close(earlier[-1].number)
                if _is_done(self.slots()[slot][len(earlier) - 1]):  # it finished just before its worker left
                    continue
            attributes = {"slot": slot, "attempt": len(earlier), "worker": self.worker}
            claim = optuna.trial.create_trial(state=TrialState.RUNNING, user_attrs=attributes)
            # A study remembers its trials from one `ask` to the next, and this takes the place of `ask`.
            fresh = optuna.load_study(
                study_name=self.study.study_name, storage=self.storage, pruner=self.study.pruner
            )
            trial = optuna.Trial(fresh, self.storage.create_new_trial(self.id, claim))
            if self.slots()[slot][len(earlier)].number == trial.number:
                return trial, {path: value for each in earlier for path, value in each.params.items()}
            self.close(trial.number)

    def close(self, number: int, **attributes: Any) -> None:
        """With no `outcome`, the slot is free again. It does nothing if the trial is closed already."""
        trial = self.storage.get_trial_id_from_study_id_trial_number(self.id, number)
        with suppress(UpdateFinishedTrialError):
            for name, value in attributes.items():
                self.storage.set_trial_user_attr(trial, name, value)
            outcome = self.storage.get_trial(trial).user_attrs.get("outcome", {})
            state = _STATES.get(outcome.get("status"), TrialState.FAIL)
            self.storage.set_trial_state_values(
                trial, state, [outcome["value"]] if "value" in outcome else None
            )

    def _is_free(self, trial: FrozenTrial) -> bool:
        if trial.state != TrialState.RUNNING or _is_done(trial):
            return not _is_done(trial)
        worker = str(trial.user_attrs["worker"])
        if worker.isalnum() and (self.locks / f"{worker}.known").exists():
            try:
                with FileLock(self.locks / worker, timeout=0):
                    return True
            except Timeout:
                return False
        beat, now = trial.user_attrs.get("beat", 0), time.monotonic()
        if self.heard.setdefault(trial.number, (beat, now))[0] != beat:
            self.heard[trial.number] = beat, now
        return now - self.heard[trial.number][1] > 6 * BEAT_SECONDS

    @contextmanager
    def beating(self, trial: optuna.Trial) -> Iterator[None]:
        def beat() -> None:
            count = 0
            while not done.wait(BEAT_SECONDS):
                with suppress(Exception):  # the trial's own next call reports a lost database
                    trial.set_user_attr("beat", count := count + 1)

        done = threading.Event()
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def _is_done(trial: FrozenTrial) -> bool:
    """The outcome is written first, so a worker that is killed between the two writes loses nothing."""
    return "outcome" in trial.user_attrs
