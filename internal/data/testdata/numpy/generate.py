"""Writes the files of this folder. Run it here, with NumPy installed."""

import zipfile

import numpy as np

x = np.arange(24).reshape(4, 2, 3)
y = np.array([2, 0, 1, 2])
names = np.array(["Äpfel", "birne", "Zwetschge"])[[0, 1, 2, 0]]

np.savez("float32.npz", x=x.astype(np.float32), y=y)
np.savez("float16.npz", x=x.astype(np.float16), y=y.astype(np.float16))
np.savez("float64.npz", X=x.astype(np.float64), Y=y.astype(np.float64)[:, None])
np.savez("uint8.npz", x=x.astype(np.uint8), y=y.astype(np.uint8), notes=np.array({"unused": "pickle"}))
np.savez("fortran.npz", x=np.asfortranarray(x.astype(np.float32)), y=y)
np.savez("big-endian.npz", x=np.asfortranarray(x.astype(">f8")), y=y.astype(">i2"))
np.savez_compressed("compressed.npz", x=x, y=y)
for major in (2, 3):
    with zipfile.ZipFile(f"format{major}.npz", "w") as archive:
        for name, array in {"x": x, "y": y}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array, version=(major, 0))

np.savez("bool.npz", x=x % 2 == 1, y=y == 2)
np.savez("strings.npz", x_train=x, y_train=names, x_test=x[:2], y_test=names[1:3].astype(">U12"))
np.savez("bytes.npz", x=x, y=np.array([b"no", b"yes", b"yes", b"no"]))
np.savez("pickle.npz", x=x, y=names.astype(object))
np.savez("complex.npz", x=x.astype(np.complex64), y=y)
np.savez("structured.npz", x=np.zeros(4, dtype=[("a", "f4")]), y=y)
np.savez("unnamed.npz", x, y)
np.save("x.npy", x.astype(np.float32))
