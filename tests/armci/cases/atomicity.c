/* Updates from many ranks and threads to the same cells. */
#include "model.h"
#include <pthread.h>

/* Every ticket below `total` must have been drawn once, by some rank. */
static void check_tickets(const long *mine, long count, long total) {
  int *drawn = local_zeroed(total * sizeof *drawn);
  for (long i = 0; i < count; i++) {
    CHECK(mine[i] >= 0 && mine[i] < total);
    drawn[mine[i]]++;
  }
  MPI_Allreduce(MPI_IN_PLACE, drawn, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  for (long ticket = 0; ticket < total; ticket++)
    CHECK_EQ(drawn[ticket], 1);
  free(drawn);
}

CASE(tickets_are_unique_and_gap_free_while_their_owner_computes) {
  NEEDS(!on_rma_route());
  int **cells = global_zeroed(2 * sizeof(int)), *counter = cells[0], *finished = cells[0] + 1, old;
  long each = effort(1000, 100000), count = me == 0 ? 0 : each;
  long *tickets = local_zeroed(count * sizeof *tickets);
  for (long i = 0; i < count; i++) {
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &old, counter, 1, 0));
    tickets[i] = old;
  }
  if (me == 0)
    spin_until(finished, nproc - 1);
  else
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &old, finished, 1, 0));
  check_tickets(tickets, count, each * (nproc - 1));
  global_free(cells);
  free(tickets);
}

/* Each swap hands in one token and takes out another, so none may be lost or doubled. */
CASE(swaps_conserve_tokens) {
  long count = effort(1000, 100000), **cell = global_zeroed(sizeof(long));
  long *tokens = local_zeroed((count + 1) * sizeof *tokens);
  for (long i = 0; i < count; i++) {
    tokens[i] = 1 + me * count + i;
    OK(ARMCI_Rmw(ARMCI_SWAP_LONG, &tokens[i], cell[0], 0, 0));
  }
  ARMCI_Barrier();
  tokens[count] = *cell[me];
  check_tickets(tokens, count + (me == 0), nproc * count + 1);
  global_free(cell);
  free(tokens);
}

CASE(fetch_add_is_atomic_against_accumulate) {
  enum { CELLS = 1200 };
  long rounds = effort(2000, 200000), **bases = global_zeroed(CELLS * sizeof(long));
  long ones[CELLS], old, *hot = bases[0] + CELLS / 2;
  for (int i = 0; i < CELLS; i++)
    ones[i] = 1;
  for (long round = 0; round < rounds; round++) {
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, hot, 1, 0));
    OK(ARMCI_Acc(ARMCI_ACC_LNG, ones, ones, bases[0], sizeof ones, 0));
  }
  ARMCI_Barrier();
  for (int i = 0; me == 0 && i < CELLS; i++)
    CHECK_EQ(bases[0][i], rounds * nproc * (i == CELLS / 2 ? 2 : 1));
  global_free(bases);
}

CASE(overlapping_accumulates_of_every_type_on_unequal_odd_sizes) {
  for (int type = 0; type < ACC_TYPES; type++) {
    int unit = element_bytes(type), most = (3001 + 1002 * nproc) * unit;
    int own = (3001 + 1002 * me) * unit;
    char **bases = global_zeroed(own), *source = local_zeroed(most);
    char *added = local_zeroed(nproc * most), *received = local_zeroed(nproc * most);
    fill_numbers(type, source, most);
    for (long round = 0; round < effort(300, 3000); round++) {
      Operation operation = any_operation(ACC);
      operation.type = type;
      int target = below(nproc), length = 3001 + 1002 * target, first = below(length);
      int bytes = unit * (1 + below(length - first));
      issue_contiguous(operation, source, bases[target] + first * unit, bytes, target);
      model_row(operation, source, added + target * most + first * unit, bytes);
    }
    MPI_Alltoall(added, most, MPI_BYTE, received, most, MPI_BYTE, MPI_COMM_WORLD);
    for (int rank = 1; rank < nproc; rank++)
      model_row((Operation){ACC, type, {1}, BLOCKING}, received + rank * most, received, own);
    ARMCI_AllFence();
    armci_msg_barrier();
    CHECK_BYTES(bases[me], received, own);
    global_free(bases);
    free(source), free(added), free(received);
  }
}

CASE(flood_of_small_accumulates_sums_exactly_in_bounded_memory) {
  long count = effort(50000, 1000000), before = resident_bytes();
  double **sum = global_zeroed(sizeof(double)), one = 1;
  for (long i = 0; i < count; i++)
    OK(ARMCI_Acc(ARMCI_ACC_DBL, &one, &one, sum[0], sizeof one, 0));
  CHECK(resident_bytes() - before < 32 * MIB);
  ARMCI_Barrier();
  CHECK(resident_bytes() - before < 32 * MIB);
  CHECK_EQ(*sum[me], me == 0 ? count * nproc : 0);
  global_free(sum);
}

CASE(polling_readers_do_not_starve_the_writer) {
  long **cell = global_zeroed(sizeof(long)), goal = effort(500, 50000), seen = 0, old;
  for (long i = 0; me == nproc - 1 && i < goal; i++)
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, cell[0], 1, 0));
  while (seen != goal) {
    seen = ARMCI_GetValueLong(cell[0], 0);
    ARMCIX_Progress();
  }
  ARMCI_Barrier();
  CHECK_EQ(ARMCI_GetValueLong(cell[0], 0), goal);
  global_free(cell);
}

enum { THREADS = 4, SUMS = 100 };

typedef struct {
  long counter, sums[SUMS], own[THREADS];
} Shared;

typedef struct {
  Shared **bases;
  long index, rounds, *tickets;
} Worker;

static void *work(void *argument) {
  Worker *worker = argument;
  long ones[SUMS], *own = &worker->bases[next]->own[worker->index], got;
  for (int i = 0; i < SUMS; i++)
    ones[i] = 1;
  for (long round = 0; round < worker->rounds; round++) {
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &worker->tickets[round], &worker->bases[0]->counter, 1,
                 0));
    OK(ARMCI_Acc(ARMCI_ACC_LNG, ones, ones, worker->bases[next]->sums, sizeof ones, next));
    OK(ARMCI_PutValueLong(round, own, next));
    issue_contiguous((Operation){GET, .completion = round % 3}, &got, own, sizeof got, next);
    CHECK_EQ(got, round);
    if (round % 16 == 0)
      ARMCI_AllFence();
  }
  return NULL;
}

CASE(four_threads_of_each_rank_call_at_once) {
  int level;
  MPI_Query_thread(&level);
  NEEDS(level == MPI_THREAD_MULTIPLE);
  Shared **bases = global_zeroed(sizeof(Shared));
  long rounds = effort(500, 20000), *tickets = local_zeroed(THREADS * rounds * sizeof *tickets);
  Worker workers[THREADS];
  pthread_t ids[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (Worker){bases, i, rounds, tickets + i * rounds};
    OK(pthread_create(&ids[i], NULL, work, &workers[i]));
  }
  for (int i = 0; i < THREADS; i++)
    OK(pthread_join(ids[i], NULL));
  ARMCI_Barrier();
  for (int i = 0; i < SUMS; i++)
    CHECK_EQ(bases[me]->sums[i], THREADS * rounds);
  check_tickets(tickets, THREADS * rounds, nproc * THREADS * rounds);
  global_free(bases);
  free(tickets);
}

/* The same total of work whatever the number of ranks. */
CASE(counter_accumulate_and_sync_work_is_shared_out) {
  long **bases = global_zeroed(2 * sizeof(long)), phases = effort(50, 2000), one = 1, ticket;
  for (long phase = 0; phase < phases; phase++) {
    for (;;) {
      OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &ticket, bases[0], 1, 0));
      long task = ticket - phase * (40 + nproc);
      if (task >= 40)
        break;
      OK(ARMCI_Acc(ARMCI_ACC_LNG, &one, &one, bases[task % nproc] + 1, sizeof one, task % nproc));
    }
    ARMCI_Barrier();
  }
  CHECK_EQ(bases[me][1], phases * ((40 + nproc - 1 - me) / nproc));
  global_free(bases);
}
