/*
 * The DDL of walferry_state, which state_create_schema runs in this order.
 */
#ifndef STATE_SCHEMA_H
#define STATE_SCHEMA_H

extern const char state_schema_ddl[];
extern const char state_steps_ddl[];

#endif
