/*
 * The DDL that the copy has put off until the rows are in.
 */
#include "postgres_fe.h"

#include "state/schema.h"

const char state_steps_ddl[] = "CREATE TABLE walferry_state.steps ("
							   " name text, number integer, statement text NOT NULL,"
							   " PRIMARY KEY (name, number));";
