package storage

// FormatVersion numbers the layout of everything Peeklock stores: the records
// (package journal), the data folder and the backup file. It rises when an
// older release could misread what a newer one writes.
const FormatVersion = 1
