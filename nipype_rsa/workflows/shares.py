"""One analysis, in shares that run side by side."""

from collections.abc import Sequence
from copy import deepcopy
from fractions import Fraction

from nipype import IdentityInterface, Merge, Node, Workflow

from nipype_rsa.api.computation import Share
from nipype_rsa.core.errors import InputError
from nipype_rsa.interfaces.analysis import AnalysisInterface
from nipype_rsa.io.derivatives.parts import COVER_ONCE
from nipype_rsa.workflows.nodes import CheckedNode, local_node


def init_analysis_wf(
    interface: AnalysisInterface,
    *,
    parts: Sequence[tuple[int, int, int, int]] = (),
    memory_gb: float = 1.0,
    join_gb: float = 1.0,
    omp_nthreads: int = 1,
    name: str = "analysis_wf",
) -> Workflow:
    """Split a node of feature RSA, or a `CompareRDM`, by regions and draws, and join the shares.

    Parameters
    ----------
    interface
        With every input set but ``patterns``.
    parts : list of (i, n, first, stop)
        Share ``i`` of ``n`` of the regions, with the draws from ``first`` up to ``stop``. Together they must
        cover every region and draw once. With none, one node does it all.
    memory_gb, join_gb : float
        The memory of a share, and of joining them.

    Inputs
    ------
    patterns
        The output of `GatherPatterns`.

    Outputs
    -------
    out_files
        The tables or maps, with their sidecars.
    """
    workflow = Workflow(name)
    inputnode = Node(IdentityInterface(["patterns"]), "inputnode")
    outputnode = Node(IdentityInterface(["out_files"]), "outputnode")
    if parts:
        _check_parts(interface, parts)
        final = CheckedNode(deepcopy(interface), "join", mem_gb=join_gb)
        listing = local_node(Merge(len(parts)), "list_parts")
        workflow.connect(listing, "out", final, "part_files")
        for number, part in enumerate(parts, 1):
            share = CheckedNode(deepcopy(interface), f"part{number}", mem_gb=memory_gb, n_procs=omp_nthreads)
            share.inputs.part = part
            workflow.connect(inputnode, "patterns", share, "patterns")
            workflow.connect(share, "part_file", listing, f"in{number}")
    else:
        final = CheckedNode(deepcopy(interface), "analyse", mem_gb=memory_gb, n_procs=omp_nthreads)
    workflow.connect(inputnode, "patterns", final, "patterns")
    workflow.connect(final, "out_files", outputnode, "out_files")
    return workflow


def _check_parts(interface: AnalysisInterface, parts: Sequence[tuple[int, int, int, int]]) -> None:
    """What can be told before the regions are known. The joining checks each region."""
    recipe, *_ = interface.recipes().values()
    for part in parts:
        Share(*part).check(recipe, interface.region_choice())
    n_draws = recipe.test.n_permutations
    observed = sum(Fraction(1, n_shares) for _, n_shares, first, _ in parts if first == 0)
    drawn = sum(Fraction(stop - first, n_shares) for _, n_shares, first, stop in parts)
    if observed != 1 or drawn != n_draws:
        raise InputError(f"{COVER_ONCE}: there are {n_draws:,} draws, and the parts are {list(parts)}")
