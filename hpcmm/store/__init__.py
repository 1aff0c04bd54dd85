"""The Zarr stores: durable commits by one writer, and readers that see only what is committed."""

from hpcmm.store.reader import RunStore
from hpcmm.store.status import RunStatus
from hpcmm.store.tree import Tree, is_vacant, store_kind
from hpcmm.store.tree_writer import TreeWriter
from hpcmm.store.writer import RunWriter, versions

__all__ = ["RunStatus", "RunStore", "RunWriter", "Tree", "TreeWriter", "is_vacant", "store_kind", "versions"]
