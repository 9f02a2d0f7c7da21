/* What the Global Arrays cases share. */
#ifndef ARRAYS_H
#define ARRAYS_H

#include "check.h"
#include <ga.h>
#include <macdecls.h>

typedef double Formula(int row, int column);

/* A value that differs from cell to cell. */
Formula numbered;

/* Collective over the default group: a matrix of doubles. Its first rank puts the whole of it. */
int matrix(int rows, int columns, Formula *formula);
/* Gets the whole matrix and compares it with `scale` times the formula. */
void check_matrix(int array, double scale, Formula *formula);

#endif
