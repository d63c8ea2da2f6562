-- What runs are grouped by. Rows from before have the defaults until they are analysed again.
ALTER TABLE runs ADD COLUMN agent_version VARCHAR;
ALTER TABLE runs ADD COLUMN environment VARCHAR;
ALTER TABLE runs ADD COLUMN user_id VARCHAR;
ALTER TABLE runs ADD COLUMN stall_nano_usd BIGINT DEFAULT 0;
-- The ids of a run's problems, and in the same order what each wasted, in billionths of a dollar.
ALTER TABLE runs ADD COLUMN problems VARCHAR DEFAULT '';
ALTER TABLE runs ADD COLUMN wastes VARCHAR DEFAULT '';
-- Lists with an item for each name: see `call_totals`.
ALTER TABLE runs ADD COLUMN model_calls VARCHAR DEFAULT '';
ALTER TABLE runs ADD COLUMN tool_calls VARCHAR DEFAULT '';

-- Small values that belong to no trace, such as what people decided about a problem.
CREATE TABLE entries (shelf VARCHAR NOT NULL, name VARCHAR NOT NULL, value VARCHAR NOT NULL);

-- Posts that are still to be delivered. A claim in `labels` keeps each from being added twice.
CREATE TABLE outbox (
    number UBIGINT NOT NULL,
    channel VARCHAR NOT NULL,
    id UHUGEINT NOT NULL,
    name VARCHAR NOT NULL,
    body VARCHAR NOT NULL
)
