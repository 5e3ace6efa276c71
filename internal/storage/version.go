package storage

// FormatVersion numbers the layout of the backup file. It rises
// when an older release could misread what a newer one writes. The records
// in it have a number of their own, journal.Version.
const FormatVersion = 1
