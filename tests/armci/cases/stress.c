/* All operations and sizes from all ranks at once, with delays.
 *
 * Each rank has a private lane on every target. It keeps a model of that lane and never needs a
 * fence there, so each read checks the order of everything before it. All ranks also add into each
 * target's common area and count under its mutex, and the totals are checked at the end. */
#include "model.h"
#include "traffic.h"
#include <unistd.h>

enum { WIDE_LANE = 4 * MIB, NARROW_LANE = 128 * KIB, COMMON = MIB, LONG = sizeof(long) };

typedef struct {
  char *lane, *lane_model; /* remote, and local */
  long lane_bytes;
  long *common, *added; /* remote, and what this rank added there */
  long *counter, counted;
} Target;

static char *numbers, *fetched, *expected;

/* Every rank has its wide lane on the next one. Lanes are in order of distance. */
static long lane_bytes(int distance) { return distance == 1 % nproc ? WIDE_LANE : NARROW_LANE; }

static long lane_offset(int distance) {
  return distance == 0 ? 0 : lane_offset(distance - 1) + lane_bytes(distance - 1);
}

static long any_offset(long room, long bytes) {
  /* Most operations crowd into the start, so that they meet. */
  long slack = (room - bytes) / LONG;
  return LONG * below((below(4) && slack > 64 ? 64 : slack) + 1);
}

static Operation on_longs(Kind kind) {
  Operation operation = any_operation(kind);
  operation.type = ARMCI_ACC_LNG;
  return operation;
}

/* One contiguous, strided or vector operation on `room` bytes, done to the model too. */
static void transfer(Operation operation, char *remote, char *model, long room, int rank) {
  int form = below(3), levels = form == 0 ? 0 : form == 1 ? 1 + below(3) : 1;
  Shape shape = any_shape(on_longs(ACC), levels, room);
  if (form == 0 && below(6) == 0)
    shape.count[0] = room - LONG * below(room / LONG / 2);
  long span = extent(&shape, shape.local_stride);
  long offset = any_offset(room, extent(&shape, shape.remote_stride));
  char *local = numbers + LONG * below(512), *local_model = local;
  if (operation.kind == GET) {
    local = memset(fetched, 0, span);
    local_model = memset(expected, 0, span);
  }
  if (form == 0) {
    issue_contiguous(operation, local, remote + offset, shape.count[0], rank);
  } else if (form == 1) {
    issue_strided(operation, local, remote + offset, &shape, rank);
  } else {
    armci_giov_t vector = new_vector(shape.count[0], shape.count[1]);
    for (long i = 0, row = shape.count[1] - 1; row >= 0; i++, row--)
      set_segment(operation, &vector, i, local + row * shape.local_stride[0],
                  remote + offset + row * shape.remote_stride[0]);
    issue_vector(operation, &vector, 1, rank);
  }
  model_strided(operation, local_model, model + offset, &shape);
  if (operation.kind == GET)
    CHECK_BYTES(fetched, expected, span);
}

static void modify_in_lane(Target *target, int rank) {
  long offset = any_offset(target->lane_bytes, LONG), *model = (long *)(target->lane_model + offset);
  long step = below(100), value = step;
  bool swap = below(2);
  OK(ARMCI_Rmw(swap ? ARMCI_SWAP_LONG : ARMCI_FETCH_AND_ADD_LONG, &value, target->lane + offset,
               step, rank));
  CHECK_EQ(value, *model);
  *model = swap ? step : value + step;
}

/* Nothing waits for this one before the next fence. */
static void add_in_the_background(Target *target, int rank) {
  long one = 1, bytes = LONG * any_size(COMMON / LONG / 4), cell = any_offset(COMMON, bytes) / LONG;
  OK(ARMCI_NbAcc(ARMCI_ACC_LNG, &one, numbers, target->common + cell, bytes, rank, NULL));
  for (long i = 0; i < bytes / LONG; i++)
    target->added[cell + i] += ((long *)numbers)[i];
}

static void step(Target *target, int rank) {
  long choice = below(20), cell = below(64), old;
  if (choice < 10) {
    transfer(on_longs(below(3)), target->lane, target->lane_model, target->lane_bytes, rank);
  } else if (choice < 12) {
    modify_in_lane(target, rank);
  } else if (choice < 14) {
    transfer(on_longs(ACC), (char *)target->common, (char *)target->added, COMMON, rank);
  } else if (choice == 14) {
    add_in_the_background(target, rank);
  } else if (choice == 15) {
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, target->common + cell, 3, rank));
    target->added[cell] += 3;
  } else if (choice == 16) {
    ARMCI_Lock(0, (rank + 1) % nproc);
    OK(ARMCI_PutValueLong(ARMCI_GetValueLong(target->counter, rank) + 1, target->counter, rank));
    ARMCI_Unlock(0, (rank + 1) % nproc);
    target->counted++;
  } else if (choice == 17) {
    below(2) ? ARMCI_Fence(rank) : ARMCI_AllFence();
  } else {
    usleep(below(300));
  }
}

static void check_totals(Target *targets) {
  ARMCI_Barrier();
  for (int rank = 0; rank < nproc; rank++) {
    Target *target = &targets[rank];
    long counted;
    OK(ARMCI_Get(target->lane, fetched, target->lane_bytes, rank));
    CHECK_BYTES(fetched, target->lane_model, target->lane_bytes);
    MPI_Reduce(target->added, expected, COMMON / LONG, MPI_LONG, MPI_SUM, rank, MPI_COMM_WORLD);
    MPI_Reduce(&target->counted, &counted, 1, MPI_LONG, MPI_SUM, rank, MPI_COMM_WORLD);
    if (rank == me) {
      CHECK_BYTES(target->common, expected, COMMON);
      CHECK_EQ(*target->counter, counted);
    }
  }
  ARMCI_Barrier();
}

CASE(stress) {
  char **lanes = global_zeroed(lane_offset(nproc));
  long **commons = global_zeroed(COMMON), **counters = global_zeroed(LONG);
  Target targets[nproc];
  for (int distance = 0; distance < nproc; distance++) {
    int rank = (me + distance) % nproc;
    targets[rank] = (Target){.lane = lanes[rank] + lane_offset(distance),
                             .lane_model = local_zeroed(lane_bytes(distance)),
                             .lane_bytes = lane_bytes(distance),
                             .common = commons[rank],
                             .added = local_zeroed(COMMON),
                             .counter = counters[rank]};
  }
  numbers = local_zeroed(WIDE_LANE + 512 * LONG);
  fetched = local_zeroed(WIDE_LANE);
  expected = local_zeroed(WIDE_LANE);
  fill_numbers(ARMCI_ACC_LNG, numbers, WIDE_LANE + 512 * LONG);
  OK(ARMCI_Create_mutexes(1));
  long traffic_before = traffic;
  for (int phase = 0; phase < 2; phase++) {
    delay_traffic = phase == 1;
    for (long i = 0; i < 200 + effort(300, 20000); i++) {
      int rank = below(2) ? next : below(nproc);
      step(&targets[rank], rank);
    }
    check_totals(targets);
  }
  delay_traffic = false;
  /* Otherwise the delays did nothing. */
  /* Only MPI's calls are counted and delayed, and the served route may have picked UCX. */
  const char *channel = getenv("GA_RS_CHANNEL");
  bool over_mpi = (channel && !strcmp(channel, "mpi")) || on_rma_route();
  CHECK(!spans_hosts() || !over_mpi || traffic > traffic_before);
  OK(ARMCI_Destroy_mutexes());
  for (int rank = 0; rank < nproc; rank++)
    free(targets[rank].lane_model), free(targets[rank].added);
  free(numbers), free(fetched), free(expected);
  global_free(counters);
  global_free(commons);
  global_free(lanes);
}

/* The stress case with ever new numbers for $ARMCI_TEST_SOAK seconds, in flat memory. */
CASE_ON_REQUEST(soak) {
  double start = MPI_Wtime(), elapsed = 0, seconds = atof(getenv("ARMCI_TEST_SOAK"));
  long rounds = 0, early = 0, late = 0;
  for (; elapsed < seconds; rounds++) {
    case_stress();
    long now = resident_bytes(), *peak = elapsed < seconds / 4 ? &early : &late;
    *peak = now > *peak ? now : *peak;
    elapsed = MPI_Wtime() - start;
    MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  }
  printf("rank %d: %ld rounds; at most %ld KiB in the first quarter, and %ld KiB after it\n", me,
         rounds, early / KIB, late / KIB);
  CHECK(late < early + 8 * MIB);
}
