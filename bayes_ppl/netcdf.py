"""The netCDF files in which results are stored, each marked with its format and version."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike, replacing


@dataclass(frozen=True)
class StoredFormat:
    """One kind of stored result, such as "network"."""

    kind: str
    version: int

    def write(self, path: PathLike, arrays: Mapping[str, Any], **attrs: str) -> None:
        """Write the whole file, or leave it as it was."""
        marks = {"format": f"bayes_ppl {self.kind}", "format_version": self.version}
        with replacing(path) as scratch:
            xr.Dataset(arrays, attrs=marks | attrs).to_netcdf(scratch, engine="h5netcdf")

    def read(self, path: PathLike) -> xr.Dataset:
        """Read a file of this kind, in this version or an earlier one."""
        with open(path, "rb") as file:
            try:
                dataset = xr.load_dataset(file, engine="h5netcdf")
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot read {path} as netCDF: {error}") from error
        if dataset.attrs.get("format") != f"bayes_ppl {self.kind}":
            raise InputError(f"{path} is a netCDF file, but not one of a {self.kind} that bayes_ppl saved.")
        if (version := dataset.attrs.get("format_version")) not in range(1, self.version + 1):
            raise InputError(
                f"{path} has format version {version}, and this bayes_ppl reads up to {self.version}."
            )
        return dataset
