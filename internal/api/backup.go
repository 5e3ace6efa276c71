package api

import (
	"net/http"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// BackupPath is the route that streams a backup.
const BackupPath = "/-/api/backup"

// A backup's snapshot keeps deleted data on disk, so there may be only a few at
// a time, and none whose client has stopped reading.
const (
	maxBackups    = 4
	backupTimeout = time.Minute // for each write
)

func (a *api) backup(w http.ResponseWriter, r *http.Request) {
	select {
	case a.backups <- struct{}{}:
		defer func() { <-a.backups }()
	default:
		refuse(w, http.StatusServiceUnavailable, "four backups are running already: try again when one has finished")
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	out := &patientWriter{w: w}
	if err := a.Namespace.Backup(r.Context(), out); err != nil && !out.started {
		refuse(w, http.StatusServiceUnavailable, err.Error())
	} else if err != nil {
		panic(http.ErrAbortHandler) // the status has gone, so cut the stream
	}
}

// patientWriter allows any length of time, as long as the client keeps reading.
type patientWriter struct {
	w       http.ResponseWriter
	started bool
}

func (p *patientWriter) Write(b []byte) (int, error) {
	p.started = true
	if err := http.NewResponseController(p.w).SetWriteDeadline(clockx.Real().Now().Add(backupTimeout)); err != nil {
		return 0, err
	}
	return p.w.Write(b)
}
