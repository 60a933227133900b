/* Writes the HDF5 file that the tests read. Element [row, col] of its tables is 8 * row + col. */
#include <hdf5.h>
#include <stdlib.h>

enum { kRows = 300, kCols = 7 };

static hid_t must(hid_t result) {
  if (result < 0) abort();
  return result;
}

/* With no values, nothing is written. */
static void add(hid_t file, const char* name, hid_t type, const hsize_t* shape, hid_t creation,
                const double* values) {
  const hid_t space = must(H5Screate_simple(2, shape, NULL));
  const hid_t set = must(H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
  if (values != NULL) must(H5Dwrite(set, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  must(H5Dclose(set));
}

int main(int argc, char** argv) {
  static double values[kRows * kCols];
  const hsize_t table[] = {kRows, kCols};
  const hsize_t chunk[] = {64, 3};
  const hsize_t vast[] = {1ULL << 40, kCols};
  if (argc != 2) return 2;
  for (int i = 0; i < kRows * kCols; ++i) values[i] = i + i / kCols; /* NOLINT(bugprone-integer-division) */

  const hid_t like_matlab = must(H5Pcreate(H5P_FILE_CREATE));
  must(H5Pset_userblock(like_matlab, 512));
  const hid_t file = must(H5Fcreate(argv[1], H5F_ACC_EXCL, like_matlab, H5P_DEFAULT));
  const hid_t packed = must(H5Pcreate(H5P_DATASET_CREATE));
  must(H5Pset_chunk(packed, 2, chunk));
  must(H5Pset_shuffle(packed));
  must(H5Pset_deflate(packed, 4));
  const hid_t pair = must(H5Tcreate(H5T_COMPOUND, 8));
  must(H5Tinsert(pair, "r", 0, H5T_IEEE_F32LE));
  must(H5Tinsert(pair, "i", 4, H5T_IEEE_F32LE));
  must(H5Gclose(must(H5Gcreate2(file, "group", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT))));

  add(file, "Data", H5T_IEEE_F64BE, table, packed, values);
  add(file, "group/shorts", H5T_STD_I16BE, table, H5P_DEFAULT, values);
  add(file, "complex", pair, table, H5P_DEFAULT, NULL);
  add(file, "vast", H5T_IEEE_F64LE, vast, packed, NULL);
  must(H5Fclose(file));
  return 0;
}
