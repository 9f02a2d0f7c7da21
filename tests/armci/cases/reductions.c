/* Reductions and selections, over each set of ranks that ARMCI can name. */
#include "check.h"
#include <limits.h>

enum { TYPES = 5 };

/* `count` world ranks, `step` apart from `first`. */
typedef struct {
  int first, step, count;
} Members;

typedef void Reduce(void *x, int n, char *op, int type);

static Members everyone(void) { return (Members){0, 1, nproc}; }
static Members my_domain(void) { return (Members){me - me % domain_size(), 1, domain_size()}; }
static Members masters(void) { return (Members){0, domain_size(), nproc / domain_size()}; }
static Members my_half(void) { return (Members){me % 2, 2, (nproc + 1 - me % 2) / 2}; }

static void store(int type, void *x, int i, long value) {
  if (type == ARMCI_INT)
    ((int *)x)[i] = value;
  else if (type == ARMCI_FLOAT)
    ((float *)x)[i] = value;
  else if (type == ARMCI_DOUBLE)
    ((double *)x)[i] = value;
  else
    ((long *)x)[i] = value;
}

static double load(int type, const void *x, int i) {
  if (type == ARMCI_INT)
    return ((const int *)x)[i];
  if (type == ARMCI_FLOAT)
    return ((const float *)x)[i];
  return type == ARMCI_DOUBLE ? ((const double *)x)[i] : ((const long *)x)[i];
}

static long contribution(int rank, int i) { return (rank * 5 + i * (rank + 3)) % 11 - 5; }

static bool is(const char *op, const char *name) { return strncmp(op, name, strlen(name)) == 0; }
static bool is_logical(const char *op) { return is(op, "&&") || is(op, "||") || is(op, "l"); }

static long combine(const char *op, long a, long b) {
  if (is(op, "+") || is(op, "*"))
    return is(op, "+") ? a + b : a * b;
  if (is(op, "max") || is(op, "absmax"))
    return a > b ? a : b;
  if (is(op, "min") || is(op, "absmin"))
    return a < b ? a : b;
  if (is_logical(op))
    return is(op, "&&") || is(op, "land") ? a && b : a || b;
  return is(op, "&") || is(op, "band") ? a & b : a | b;
}

static void check_reduction(Reduce *reduce, Members members, char *op, int type, int n) {
  void *x = local_zeroed((n + 1) * sizeof(long));
  for (int i = 0; i <= n; i++)
    store(type, x, i, contribution(me, i));
  reduce(x, n, op, type);
  for (int i = 0; i < n; i++) {
    long want = 0;
    for (int k = 0; k < members.count; k++) {
      long value = contribution(members.first + k * members.step, i);
      value = is(op, "abs") ? labs(value) : value;
      want = k == 0 ? value : combine(op, want, value);
    }
    double got = load(type, x, i);
    if (is_logical(op) ? !got != !want : got != want)
      FAIL("'%s' of type %d gave %g, not %ld, at %d of %d", op, type, got, want, i, n);
  }
  CHECK_EQ(load(type, x, n), contribution(me, n));
  free(x);
}

static void check_each_type(Reduce *reduce, Members members) {
  for (int type = 0; type < TYPES; type++) {
    check_reduction(reduce, members, "+", type, 11);
    check_reduction(reduce, members, "max", type, 1);
  }
}

/* Defines a Reduce that calls the function of its type among PREFIXigop to PREFIXdgop. */
#define BY_TYPE(name, prefix, ...)                                                                 \
  static void name(void *x, int n, char *op, int type) {                                           \
    type == ARMCI_INT         ? prefix##igop(x, n, op, ##__VA_ARGS__)                              \
    : type == ARMCI_LONG      ? prefix##lgop(x, n, op, ##__VA_ARGS__)                              \
    : type == ARMCI_LONG_LONG ? prefix##llgop(x, n, op, ##__VA_ARGS__)                             \
    : type == ARMCI_FLOAT     ? prefix##fgop(x, n, op, ##__VA_ARGS__)                              \
                              : prefix##dgop(x, n, op, ##__VA_ARGS__);                             \
  }

static ARMCI_Group world, group;
static int scope;

BY_TYPE(typed, armci_msg_)
BY_TYPE(typed_in_domain, armci_msg_clus_)
BY_TYPE(typed_in_group, armci_msg_group_, &group)

static void scoped(void *x, int n, char *op, int type) {
  armci_msg_gop_scope(scope, x, n, op, type);
}

static void scoped_in_group(void *x, int n, char *op, int type) {
  armci_msg_group_gop_scope(scope, x, n, op, type, &group);
}

static void scoped_reduce(void *x, int n, char *op, int type) {
  armci_msg_reduce_scope(scope, x, n, op, type);
}

static void check_each_scope(Reduce *reduce) {
  scope = SCOPE_ALL;
  check_each_type(reduce, everyone());
  scope = SCOPE_NODE;
  check_each_type(reduce, my_domain());
  scope = SCOPE_MASTERS;
  if (me % domain_size() == 0)
    check_each_type(reduce, masters());
}

static void split_in_halves(void) {
  ARMCI_Group_get_world(&world);
  OK(ARMCIX_Group_split(&world, me % 2, -me, &group));
}

CASE(arithmetic_operators) {
  char *ops[] = {"+", "*", "max", "min", "absmax", "absmin", "+ ", "maximum", "absmin  "};
  for (int type = 0; type < TYPES; type++)
    for (int i = 0; i < LENGTH(ops); i++)
      check_reduction(typed, everyone(), ops[i], type, 13);
}

CASE(logical_and_bitwise_operators) {
  char *ops[] = {"or", "&&", "||", "&", "|", "land", "lor", "band", "bor"};
  for (int type = ARMCI_INT; type <= ARMCI_LONG_LONG; type++)
    for (int i = 0; i < LENGTH(ops); i++)
      check_reduction(typed, everyone(), ops[i], type, 23);
}

CASE(reductions_of_any_length) {
  for (int n = 0; n < 200000; n = 3 * n + 1)
    check_reduction(typed, everyone(), "+", n % TYPES, n);
}

CASE(integer_reductions_wrap) {
  int narrow = INT_MAX;
  long wide = LONG_MAX;
  armci_msg_igop(&narrow, 1, "+");
  armci_msg_lgop(&wide, 1, "+");
  CHECK_EQ(narrow, (int)((unsigned)INT_MAX * nproc));
  CHECK_EQ(wide, (long)((unsigned long)LONG_MAX * nproc));
}

CASE(reductions_in_each_scope) {
  check_each_scope(scoped);
  ARMCI_Group_get_world(&group);
  check_each_scope(scoped_in_group);
}

CASE(reduce_is_an_all_reduce) {
  check_each_type(armci_msg_reduce, everyone());
  check_each_scope(scoped_reduce);
}

CASE(cluster_reductions_span_the_domain) { check_each_type(typed_in_domain, my_domain()); }

CASE(reductions_in_a_group) {
  split_in_halves();
  check_each_type(typed_in_group, my_half());
  scope = SCOPE_ALL;
  check_each_type(scoped_in_group, my_half());
  ARMCI_Group_free(&group);
}

/* The first member sits out, unless it is alone, though it holds the value that would win. */
static void check_selection(int in_scope, Members members, char *op, int type) {
  struct {
    long value;
    int owner, payload[9];
  } record = {.owner = me, .payload[8] = me * 3};
  int sign = is(op, "max") ? 1 : -1, winner = members.first + (members.count - 1) * members.step;
  bool contributes = me != members.first || members.count == 1;
  store(type, &record.value, 0, sign * (contributes ? me - 3 : 1000));
  if (in_scope == SCOPE_ALL && type % 2)
    armci_msg_sel(&record, sizeof record, op, type, contributes);
  else
    armci_msg_sel_scope(in_scope, &record, sizeof record, op, type, contributes);
  CHECK_EQ(load(type, &record.value, 0), sign * (winner - 3));
  CHECK_EQ(record.owner, winner);
  CHECK_EQ(record.payload[8], winner * 3);
}

CASE(selection_gives_everyone_the_winners_record) {
  for (int round = 0; round < 2 * TYPES; round++) {
    char *op = round < TYPES ? "max" : "min";
    check_selection(SCOPE_ALL, everyone(), op, round % TYPES);
    check_selection(SCOPE_NODE, my_domain(), op, round % TYPES);
    if (me % domain_size() == 0)
      check_selection(SCOPE_MASTERS, masters(), op, round % TYPES);
  }
}

CASE(typed_reductions_and_selection_follow_the_default_group) {
  split_in_halves();
  ARMCI_Group_set_default(&group);
  check_each_type(typed, my_half());
  check_selection(SCOPE_ALL, my_half(), "min", ARMCI_DOUBLE);
  scope = SCOPE_ALL;
  check_each_type(scoped, everyone());
  ARMCI_Group_set_default(&world);
  ARMCI_Group_free(&group);
}
