-- Version 1 of the schema. Releases that use it have made databases with it, so a
-- change to this file needs a new version and a way there from this one.
--
-- Every write is one procedure that ends in COMMIT. It starts once the server has all
-- of the call, and lets go of its locks before it answers, so a client that stops at
-- any byte holds nobody up. Locks are taken in one order: the gate, tenures by
-- subject, then either one lease, or the marks, the records and one tally.

CREATE TABLE peeklock.store (
    one        boolean PRIMARY KEY DEFAULT true CHECK (one),
    version    integer NOT NULL,
    mode       text    NOT NULL, -- new, alone, shared or restoring
    generation bigint  NOT NULL, -- rises when the store passes to another server or cluster
    turn       bigint  NOT NULL  -- rises when a lone server gives up on a commit
);
INSERT INTO peeklock.store VALUES (true, 1, 'new', 0, 0);

-- Each open store counts its commits here, and knows how many it was told of. So it
-- notices a database that has gone back, as after a failover to a standby that lagged.
CREATE TABLE peeklock.tallies (writer bigint PRIMARY KEY, commits bigint NOT NULL);

-- An index entry holds 2704 bytes at most. So a key is cut into a head of up to 2048
-- and a tail, and the index has the tail's digest in its place.
CREATE TABLE peeklock.records (
    head   bytea NOT NULL,
    digest bytea NOT NULL,
    tail   bytea NOT NULL,
    value  bytea NOT NULL,
    PRIMARY KEY (head, digest)
) WITH (
    toast_tuple_target = 8160,
    autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0,
    toast.autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_cost_delay = 0
);
-- Most values live for moments, and are not worth compressing.
ALTER TABLE peeklock.records ALTER head SET STORAGE PLAIN, ALTER value SET STORAGE EXTERNAL;

CREATE FUNCTION peeklock.head(key bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
    RETURN substring(key FOR 2048);
CREATE FUNCTION peeklock.tail(key bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
    RETURN substring(key FROM 2049);
CREATE FUNCTION peeklock.digest(key bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN length(key) > 2048 THEN sha256(substring(key FROM 2049)) ELSE ''::bytea END;

CREATE SEQUENCE peeklock.numbers; -- of leases and epochs

CREATE TABLE peeklock.leases (
    id      bigint      PRIMARY KEY,
    address text        NOT NULL,
    until   timestamptz NOT NULL,
    evicted boolean     NOT NULL DEFAULT false
);

CREATE TABLE peeklock.tenures (
    subject bigint PRIMARY KEY,
    lease   bigint NOT NULL, -- zero for none
    epoch   bigint NOT NULL
) WITH (fillfactor = 70);

-- The last mark stays locked until its commit, so marks appear in order.
CREATE TABLE peeklock.marks (last bigint NOT NULL);
INSERT INTO peeklock.marks VALUES (0);

CREATE TABLE peeklock.announcements (name bytea PRIMARY KEY, mark bigint NOT NULL);
CREATE INDEX ON peeklock.announcements (mark);

-- admit starts every write. Whoever changes the generation or the turn closes the
-- gate first, and so waits for the writes that were admitted under the old ones.
CREATE FUNCTION peeklock.admit(my_generation bigint, my_turn bigint DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    present peeklock.store;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1885693291, 2);
    SELECT * INTO STRICT present FROM peeklock.store;
    IF present.generation <> my_generation THEN
        RAISE 'another server has taken the store' USING ERRCODE = 'PL001';
    ELSIF present.turn <> my_turn THEN
        RAISE 'the server has given up on this commit' USING ERRCODE = 'PL002';
    END IF;
END $$;

-- claim is called with the presence lock held. It gives a generation or a refusal.
CREATE PROCEDURE peeklock.claim(wanted text, my_writer bigint, OUT my_generation bigint, OUT refusal text) LANGUAGE plpgsql AS $$
DECLARE
    present peeklock.store;
BEGIN
    my_generation := 0;
    refusal := '';
    SELECT * INTO STRICT present FROM peeklock.store;
    IF wanted <> 'shared' OR present.mode <> 'shared' THEN
        PERFORM pg_advisory_xact_lock(1885693291, 2);
        SELECT * INTO STRICT present FROM peeklock.store;
    END IF;
    IF wanted = 'shared' AND present.mode = 'shared' THEN
        my_generation := present.generation;
    ELSIF EXISTS (SELECT FROM peeklock.leases WHERE until > clock_timestamp()) THEN
        refusal := 'cluster';
    ELSIF present.mode = 'restoring' AND wanted <> 'restoring' THEN
        refusal := 'unfinished';
    ELSIF present.mode <> 'restoring' AND wanted = 'restoring' AND EXISTS (SELECT FROM peeklock.records) THEN
        refusal := 'filled';
    ELSE
        IF wanted = 'restoring' THEN
            TRUNCATE peeklock.records;
        END IF;
        DELETE FROM peeklock.tenures;
        DELETE FROM peeklock.leases;
        DELETE FROM peeklock.tallies;
        UPDATE peeklock.store SET mode = wanted, generation = generation + 1, turn = 0 RETURNING generation INTO my_generation;
    END IF;
    IF refusal = '' THEN
        INSERT INTO peeklock.tallies VALUES (my_writer, 0);
    END IF;
    COMMIT;
END $$;

-- After settle, a commit of an earlier turn is either stored or never will be.
CREATE PROCEDURE peeklock.settle(my_generation bigint, my_turn bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1885693291, 2);
    PERFORM peeklock.admit(my_generation);
    UPDATE peeklock.store SET turn = greatest(turn, my_turn);
    COMMIT;
END $$;

CREATE PROCEDURE peeklock.finish_restore(my_generation bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM peeklock.admit(my_generation);
    UPDATE peeklock.store SET mode = 'alone';
    COMMIT;
END $$;

-- hold locks a subject's row, which it makes if there is none.
CREATE FUNCTION peeklock.hold(wanted bigint) RETURNS peeklock.tenures LANGUAGE plpgsql AS $$
DECLARE
    held peeklock.tenures;
BEGIN
    INSERT INTO peeklock.tenures AS t VALUES (wanted, 0, 0)
        ON CONFLICT (subject) DO UPDATE SET epoch = t.epoch RETURNING * INTO held;
    RETURN held;
END $$;

-- apply stores a batch, unless some of its tenures have ended. Then it stores nothing,
-- and gives their positions. Subjects come in ascending order, and an epoch of zero
-- asks for no check. Keys in gone are shorter than a head.
CREATE PROCEDURE peeklock.apply(
    my_generation bigint, my_turn bigint, my_writer bigint, confirmed bigint,
    subjects bigint[], epochs bigint[], ends bigint[], common boolean, names bytea[],
    lows bytea[], highs bytea[], gone bytea[], keys bytea[], vals bytea[],
    OUT stale integer[], OUT changed bigint, OUT tally bigint
) LANGUAGE plpgsql AS $$
DECLARE
    item record;
    n    bigint;
BEGIN
    changed := 0;
    tally := 0;
    PERFORM peeklock.admit(my_generation, my_turn);
    IF cardinality(subjects) > 0 THEN
        FOR item IN SELECT * FROM unnest(subjects, epochs) WITH ORDINALITY AS u(subject, epoch, place) LOOP
            IF item.subject = ANY (ends) THEN
                n := (peeklock.hold(item.subject)).epoch;
            ELSE
                SELECT epoch INTO n FROM peeklock.tenures WHERE subject = item.subject FOR UPDATE;
            END IF;
            IF item.epoch <> 0 AND item.epoch IS DISTINCT FROM n THEN
                stale := stale || item.place::integer;
            END IF;
        END LOOP;
        IF stale IS NOT NULL THEN
            ROLLBACK;
            RETURN;
        END IF;
        IF cardinality(ends) > 0 THEN
            DELETE FROM peeklock.tenures WHERE subject = ANY (ends);
        END IF;
    END IF;

    IF cardinality(names) > 0 THEN
        UPDATE peeklock.marks SET last = last + 1 RETURNING last INTO n;
        INSERT INTO peeklock.announcements SELECT DISTINCT unnest(names), n
            ON CONFLICT (name) DO UPDATE SET mark = excluded.mark;
    ELSIF common THEN -- no tenure keeps other nodes from these records
        PERFORM FROM peeklock.marks FOR UPDATE;
    END IF;

    -- No joins: a plan that was made while the table was empty must suit a full one.
    IF cardinality(lows) > 0 THEN
        FOR item IN SELECT * FROM unnest(lows, highs) AS u(low, high) LOOP
            DELETE FROM peeklock.records
                WHERE head BETWEEN peeklock.head(item.low) AND peeklock.head(item.high)
                AND head || tail >= item.low AND head || tail < item.high;
            GET DIAGNOSTICS n = ROW_COUNT;
            changed := changed + n;
        END LOOP;
    END IF;
    IF cardinality(gone) > 0 THEN
        DELETE FROM peeklock.records WHERE head = ANY (gone);
        changed := changed + cardinality(gone);
    END IF;
    IF cardinality(keys) > 0 THEN
        INSERT INTO peeklock.records
            SELECT peeklock.head(k), peeklock.digest(k), peeklock.tail(k), v FROM (SELECT unnest(keys), unnest(vals)) AS u(k, v)
            ON CONFLICT (head, digest) DO UPDATE SET value = excluded.value;
        changed := changed + cardinality(keys);
    END IF;
    UPDATE peeklock.tallies SET commits = commits + 1 WHERE writer = my_writer AND commits >= confirmed RETURNING commits INTO tally;
    IF NOT FOUND THEN
        RAISE 'the database has lost commits' USING ERRCODE = 'PL003';
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE peeklock.enlist(my_generation bigint, my_address text, term interval, OUT my_lease bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM peeklock.admit(my_generation);
    -- Leases that can never run again, or whose nodes have long been silent.
    DELETE FROM peeklock.leases WHERE id = ANY (ARRAY(
        SELECT id FROM peeklock.leases
        WHERE until < clock_timestamp() - CASE WHEN evicted THEN interval '0' ELSE interval '7 days' END
        FOR UPDATE SKIP LOCKED));
    INSERT INTO peeklock.leases VALUES (nextval('peeklock.numbers'), my_address, clock_timestamp() + term) RETURNING id INTO my_lease;
    COMMIT;
END $$;

CREATE PROCEDURE peeklock.renew(my_generation bigint, my_lease bigint, term interval, OUT renewed boolean) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM peeklock.admit(my_generation);
    UPDATE peeklock.leases SET until = clock_timestamp() + term WHERE id = my_lease AND NOT evicted;
    renewed := FOUND;
    COMMIT;
END $$;

CREATE PROCEDURE peeklock.resign(my_generation bigint, my_lease bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM peeklock.admit(my_generation);
    DELETE FROM peeklock.leases WHERE id = my_lease;
    COMMIT;
END $$;

CREATE PROCEDURE peeklock.evict(my_generation bigint, other bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM peeklock.admit(my_generation);
    UPDATE peeklock.leases SET evicted = true WHERE id = other;
    COMMIT;
END $$;

CREATE PROCEDURE peeklock.take(my_generation bigint, my_lease bigint, wanted bigint, OUT my_epoch bigint, OUT refusal text) LANGUAGE plpgsql AS $$
DECLARE
    previous bigint;
BEGIN
    my_epoch := 0;
    refusal := '';
    PERFORM peeklock.admit(my_generation);
    previous := (peeklock.hold(wanted)).lease;
    IF NOT EXISTS (SELECT FROM peeklock.leases WHERE id = my_lease AND until > clock_timestamp()) THEN
        refusal := 'revoked';
    ELSIF previous <> my_lease THEN
        -- This waits for a renewal that is under way, and then looks again.
        DELETE FROM peeklock.leases WHERE id = previous AND until <= clock_timestamp();
        IF EXISTS (SELECT FROM peeklock.leases WHERE id = previous) THEN
            refusal := 'held';
        END IF;
    END IF;
    IF refusal <> '' THEN
        ROLLBACK;
        RETURN;
    END IF;
    UPDATE peeklock.tenures SET lease = my_lease, epoch = nextval('peeklock.numbers') WHERE subject = wanted RETURNING epoch INTO my_epoch;
    COMMIT;
END $$;

CREATE PROCEDURE peeklock.seize(my_generation bigint, wanted bigint, OUT my_epoch bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM peeklock.admit(my_generation);
    PERFORM peeklock.hold(wanted); -- before the epoch is drawn, so that it is the highest
    UPDATE peeklock.tenures SET lease = 0, epoch = nextval('peeklock.numbers') WHERE subject = wanted RETURNING epoch INTO my_epoch;
    COMMIT;
END $$;

CREATE PROCEDURE peeklock.release(my_generation bigint, my_lease bigint, held bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM peeklock.admit(my_generation);
    DELETE FROM peeklock.tenures WHERE subject = held AND lease = my_lease;
    COMMIT;
END $$;
