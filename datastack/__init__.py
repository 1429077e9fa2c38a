"""Datasets for machine learning: stored anywhere, prepared once, and combined through lazy views."""

from datastack.archives import decompressed, unpack
from datastack.dataset import ArrayDataset, Dataset, subset, wrap
from datastack.errors import DatastackError, MissingKey, StorageError
from datastack.factory import DatasetFactory, Prepared, Repository
from datastack.fingerprints import fingerprint, fingerprint_folder
from datastack.prepared import cached
from datastack.reports import Report, report
from datastack.resources import Resource, content_checksum
from datastack.retriever import Retriever, is_offline
from datastack.splits import split_indices
from datastack.storage import default_storage, open_storage
from datastack.storage.connector import StorageConnector
from datastack.storage.file import FileStorage
from datastack.storage.memory import MemoryStorage
from datastack.transforms import filter_labels, map_labels, map_samples, one_hot_targets
from datastack.views import in_memory, join, shuffle, split, with_labels

__all__ = [
    "ArrayDataset",
    "Dataset",
    "DatasetFactory",
    "DatastackError",
    "FileStorage",
    "MemoryStorage",
    "MissingKey",
    "Prepared",
    "Report",
    "Repository",
    "Resource",
    "Retriever",
    "StorageConnector",
    "StorageError",
    "cached",
    "content_checksum",
    "decompressed",
    "default_storage",
    "filter_labels",
    "fingerprint",
    "fingerprint_folder",
    "in_memory",
    "is_offline",
    "join",
    "map_labels",
    "map_samples",
    "one_hot_targets",
    "open_storage",
    "report",
    "shuffle",
    "split",
    "split_indices",
    "subset",
    "unpack",
    "with_labels",
    "wrap",
]
