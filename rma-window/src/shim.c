/* What mpi::ffi lacks: handles that are C macros, and calls that only MPIs with sessions have. */
#include <mpi.h>
#include <stdlib.h>
#ifdef __linux__
#include <sys/statvfs.h>
#endif

const MPI_Op rma_window_replace = MPI_REPLACE;
const MPI_Op rma_window_no_op = MPI_NO_OP;
const MPI_Op rma_window_maxloc = MPI_MAXLOC;
const MPI_Op rma_window_minloc = MPI_MINLOC;

const MPI_Datatype rma_window_2int = MPI_2INT;
const MPI_Datatype rma_window_long_int = MPI_LONG_INT;
const MPI_Datatype rma_window_float_int = MPI_FLOAT_INT;
const MPI_Datatype rma_window_double_int = MPI_DOUBLE_INT;

MPI_Comm_copy_attr_function *const rma_window_no_copy = MPI_COMM_NULL_COPY_FN;
const int rma_window_unified = MPI_WIN_UNIFIED;

/* 100 * major + minor, or 0 for another MPI. */
#ifdef OPEN_MPI
const int rma_window_open_mpi = 100 * OMPI_MAJOR_VERSION + OMPI_MINOR_VERSION;
#else
const int rma_window_open_mpi = 0;
#endif
#ifdef MPICH_NUMVERSION
/* The last five digits of MPICH's number are the revision and the kind of release. */
const int rma_window_mpich = MPICH_NUMVERSION / 100000;
#else
const int rma_window_mpich = 0;
#endif

int rma_window_comm_from_group(MPI_Group group, const char *tag, MPI_Comm *comm) {
#ifdef MPI_SESSION_NULL
  return MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, comm);
#else
  (void)group, (void)tag, (void)comm;
  return MPI_ERR_UNSUPPORTED_OPERATION;
#endif
}

/* The size of the process set mpi://WORLD, or 0 if it cannot be had. */
int rma_window_session_world_size(void) {
  int size = 0;
#ifdef MPI_SESSION_NULL
  MPI_Session session;
  MPI_Group world;
  if (MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) != MPI_SUCCESS) return 0;
  if (MPI_Group_from_session_pset(session, "mpi://WORLD", &world) == MPI_SUCCESS) {
    MPI_Group_size(world, &size);
    MPI_Group_free(&world);
  }
  MPI_Session_finalize(&session);
#endif
  return size;
}

/* The free bytes where MPIs keep shared memory, or -1 if that is unknown. */
double rma_window_shared_room(void) {
#ifdef __linux__
  struct statvfs room;
  const char *folder = getenv("OMPI_MCA_osc_sm_backing_directory");
  if (statvfs(folder ? folder : "/dev/shm", &room) == 0 && room.f_blocks > 0)
    return (double)room.f_bavail * (double)room.f_frsize;
#endif
  return -1;
}
