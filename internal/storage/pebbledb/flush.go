package pebbledb

import (
	"errors"
	"fmt"

	"github.com/peeklock/peeklock/internal/storage"
)

// A file of the log may be written over or removed only once Pebble has flushed all
// its commits into tables. All that do either are here. They need commitMu, or the
// store to themselves, unless they take it.

// logCommit makes the next commit durable.
func (s *Store) logCommit(groups [][]storage.Op, size int64) error {
	if s.folder.version < FolderVersion { // only now would an older release miss anything
		if err := s.folder.setState(stateReady); err != nil {
			return err
		}
		s.folder.log.Info("the data folder was upgraded. To go back to an older release, restore a backup with it", "format", FolderVersion)
	}
	if s.log.length() >= int64(s.folder.memTableBytes) {
		if err := s.turnLog(); err != nil {
			return err
		}
	}
	if !s.log.files[0].isInPlace(s.folder.fs) { // before the write, which would hide a cut
		if err := s.rescueLog(); err != nil {
			return err
		}
	}
	return errors.Join(s.log.append(s.commits+1, groups, size), s.engine.fuse.cause())
}

// rescueLog is for a file that somebody has deleted or cut. An open file goes on taking writes all the same.
func (s *Store) rescueLog() error {
	if _, err := s.folder.fs.Stat(s.folder.path(identityName)); err != nil {
		return fmt.Errorf("the data folder was deleted or moved while it was in use: %w", err)
	}
	s.folder.log.Warn("a .wal file was deleted or cut while in use. Its messages are saved from memory, but a crash would have lost them: leave these files alone",
		"folder", s.folder.dir)
	return s.replaceLog()
}

// replaceLog starts a new, empty log.
func (s *Store) replaceLog() error {
	// Even if the log is empty: a killed process may have left its last flush unsynced.
	if s.commits > 0 {
		if err := errors.Join(s.startFlush(), s.awaitFlush()); err != nil {
			return err
		}
	}
	return s.log.reset(s.folder, s.engine.fs)
}

// turnLog goes on in the log's other file, and sees to it that this one becomes free.
func (s *Store) turnLog() error {
	if err := s.awaitFlush(); err != nil {
		return err
	}
	s.log.turn()
	return s.startFlush()
}

// startFlush has Pebble write all commits so far into tables.
func (s *Store) startFlush() (err error) {
	if err = s.recent.spill(); err == nil {
		s.flushed, err = s.engine.db.AsyncFlush()
	}
	return err
}

func (s *Store) awaitFlush() error {
	if s.flushed != nil {
		select {
		case <-s.flushed:
		case <-s.Failed():
		}
	}
	return s.engine.fuse.cause()
}

// emptyLog flushes all commits into tables, and gives the log's space back.
func (s *Store) emptyLog() error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	return s.replaceLog()
}

func (s *Store) diskBytes() int64 {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	return s.log.diskBytes() + int64(s.engine.db.Metrics().DiskSpaceUsage())
}

// recover moves the log's tail into tables, and starts a new log. After a kill, the
// last commit of the old one may not have been synced, and nothing may be built on it.
func (s *Store) recover(tail []logged) (err error) {
	for _, commit := range tail {
		if err := s.recent.add(commit.number, [][]storage.Op{commit.ops}); err != nil {
			return err
		}
	}
	if err := s.replaceLog(); err != nil {
		return err
	}
	s.floor, err = openFloor(s.folder, s.engine.fs, s.commits)
	return err
}
