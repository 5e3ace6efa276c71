package storage

// FormatVersion numbers the layout of the data folder and of the backup file. It
// rises when an older release could misread what a newer one writes. The records
// in them have a number of their own, journal.Version.
const FormatVersion = 1
