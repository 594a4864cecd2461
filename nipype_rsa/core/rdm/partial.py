"""Model RDMs that are compared with the neural distances given some control RDMs."""

from collections.abc import Mapping

import numpy as np

from nipype_rsa.core.errors import InputError, first_few
from nipype_rsa.core.inference.procedure import FLOPS
from nipype_rsa.core.labels import Labels
from nipype_rsa.core.numeric.compiled import kernel
from nipype_rsa.core.rdm.comparison import NOTHING_LEFT, Comparison
from nipype_rsa.core.rdm.model_draws import DrawChoice
from nipype_rsa.core.rdm.model_group import ModelGroup, Neural
from nipype_rsa.core.rdm.model_tables import ModelError
from nipype_rsa.core.rdm.residual_draws import ResidualDraws

_METHODS = "spearman", "pearson", "regression"


class PartialGroup(ModelGroup):
    """Both sides lose what the controls explain, in each segment. Under regression, controls are further regressors.

    That leaves two unit vectors whose product is the partial correlation, and whose influence is that of any other.
    """

    def __init__(
        self,
        matrices: Mapping[str, np.ndarray],
        known: np.ndarray,
        conditions: Labels,
        comparison: Comparison,
        controls: Mapping[str, np.ndarray],
    ) -> None:
        if comparison.method not in _METHODS:
            raise InputError(
                f"{comparison.method} has no partial form; with controls, the RSA method must be spearman or pearson, "
                "or in standard RSA regression"
            )
        self._controls = controls
        super().__init__(matrices, known, conditions, comparison)

    def choose_draws(self, choice: DrawChoice, kept_bytes: int) -> None:
        entries, self._residuals = self.comparison.entries, []
        for index, model in enumerate(self._matrices):
            others = np.delete(self._matrices, index, axis=0) if self.comparison.method == "regression" else ()
            controls = np.array([*self._controls.values(), *others])
            self._residuals.append(ResidualDraws(model, controls, self.known, entries.as_mask(len(model))))
        self._observed = entries.of(np.array([one.observed for one in self._residuals]))
        squares = (self._observed**2).sum(axis=1)
        if (is_spent := squares <= NOTHING_LEFT * self._observed.shape[1]).any():
            raise self._explained(self.names[is_spent.argmax()])
        # How much of each prepared model its residual is. The rest is the same in every draw.
        self._weights = np.abs(np.nansum(self._prepared * self._observed, axis=1)) / squares
        super().choose_draws(choice, kept_bytes)

    def peak_bytes(self) -> int:
        return super().peak_bytes() + (25 + 15 * len(self._controls)) * self._matrices.nbytes

    def draw_seconds(self, n_regions: int) -> float:
        return super().draw_seconds(n_regions) + len(self.names) * 4e-4 + 6000 * self._matrices.size / FLOPS

    def prepare(self, vectors: np.ndarray) -> Neural:
        neural = super().prepare(vectors)
        if self.comparison.method == "regression":
            return neural
        return neural._replace(prepared=_without(neural.prepared, self._basis, self.comparison.starts))

    def _prepared_models(self) -> np.ndarray:
        comparison = self.comparison
        controls = comparison.entries.of(np.array(list(self._controls.values())))
        self._basis = np.empty((0, controls.shape[1]))
        for name, control in zip(self._controls, comparison.neural(controls), strict=True):
            if np.isnan(control).all():
                raise ModelError(f"the control {name} is constant over the pairs that are compared", name)
            # What earlier controls explain adds nothing.
            if not np.isnan(own := _without(control[None], self._basis, comparison.starts)).all():
                self._basis = np.vstack([self._basis, np.nan_to_num(own)])
        if np.diff(comparison.starts).max() < len(self._basis) + 3:
            raise InputError(f"there are too few distances to compare given {first_few(self._controls)}")
        unique = _without(comparison.neural(self._given), self._basis, comparison.starts)
        ranking = Comparison("spearman", comparison.entries)
        ranked_controls = ranking.neural(controls)
        for name, model, ranked in zip(self.names, unique, ranking.neural(self._given), strict=True):
            if np.isnan(model).all() or (np.abs(ranking.scores(ranked[None], ranked_controls)) > 1 - 1e-12).any():
                raise self._explained(name)
        if comparison.method != "regression":
            return unique
        comparison.check(unique, self.names)
        return comparison.models(self._regressors())[: len(self.names)]

    def _explained(self, name: str) -> ModelError:
        return ModelError(
            f"the model RDM {name} is wholly explained by the controls ({first_few(self._controls)}), so nothing of it "
            "is left to compare; leave out the model, or the control that holds it",
            name,
        )

    def _regressors(self) -> np.ndarray:
        return np.vstack([self._given, self._basis])

    def _relabelled(self) -> list[np.ndarray]:
        return [one.residual for one in self._residuals]

    def _draws_move_pairs(self) -> bool:
        return False

    def _draw(self, labels: np.ndarray) -> np.ndarray:
        drawn = self.comparison.entries.of(np.array([one.draw(labels) for one in self._residuals]))
        return self._prepared + self._weights[:, None] * (drawn - self._observed)


@kernel
def _without(vectors: np.ndarray, basis: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Take an orthonormal basis out of each unit segment, and scale it to 1 again. NaN if nothing is left."""
    residuals = vectors.copy()
    for row in range(len(vectors)):
        for segment in range(len(starts) - 1):
            start, stop = starts[segment], starts[segment + 1]
            values = residuals[row, start:stop]
            for axis in range(len(basis)):
                direction, slope = basis[axis, start:stop], 0.0
                for i in range(len(values)):
                    slope += values[i] * direction[i]
                for i in range(len(values)):
                    values[i] -= slope * direction[i]
            squares = 0.0
            for value in values:
                squares += value * value
            values *= 1 / np.sqrt(squares) if squares > NOTHING_LEFT else np.nan
    return residuals
