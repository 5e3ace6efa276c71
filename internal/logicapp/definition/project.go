package definition

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/jsonfile"
)

const (
	workflowFile = "workflow.json"
	maxWorkflows = 1000
)

// Project is what folders of workflows say.
type Project struct {
	Workflows []*Workflow // those without errors, by folder and name

	Problems         jsonfile.Problems // by file and line
	Errors, Warnings int               // in all: a long list of problems is cut short
}

// loader builds one Project from any number of folders.
type loader struct {
	reader
	workflows []*Workflow
	files     []string          // in the order of reading
	paths     map[string]string // of each workflow, by its name in lower case
}

// Load reads and checks folders laid out as Azure's projects are. In the place of
// one it takes a single workflow's folder or file. It goes on after an error.
func Load(paths ...string) *Project {
	l := &loader{reader: reader{new(jsonfile.Report)}, paths: map[string]string{}}
	for i, path := range paths {
		if !slices.Contains(paths[:i], path) {
			l.project(path)
		}
	}
	return &Project{l.workflows, l.Sorted(l.files), l.Errors, l.Warnings}
}

// Holds reports whether a path is for [Load], and is no config file.
func Holds(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() || strings.EqualFold(filepath.Base(path), workflowFile)
}

// folder is a listing, in which files are found without case, as on Windows.
type folder struct {
	path  string
	names []string
}

func list(path string) (folder, error) {
	entries, err := os.ReadDir(path)
	f := folder{path: path}
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), ".") {
			f.names = append(f.names, e.Name())
		}
	}
	return f, err
}

func (f folder) find(name string) string {
	if slices.Contains(f.names, name) {
		return filepath.Join(f.path, name)
	} else if i := slices.IndexFunc(f.names, func(s string) bool { return strings.EqualFold(s, name) }); i >= 0 {
		return filepath.Join(f.path, f.names[i])
	}
	return ""
}

func (l *loader) project(path string) {
	l.files = append(l.files, path)
	dir := path
	if info, err := os.Stat(path); err == nil && !info.IsDir() && Holds(path) {
		dir = filepath.Dir(path)
	}
	root, err := list(dir)
	if err != nil {
		l.fail(value{file: path}, "it cannot be read as a folder (%v): give the folder that holds NAME/%s", errors.Unwrap(err), workflowFile)
		return
	}
	homes, files := []folder{root}, l.findWorkflows(root)
	if own := root.find(workflowFile); own != "" && len(files) == 0 {
		parent, _ := list(filepath.Join(dir, "..")) // it need not be readable
		homes, files = append(homes, parent), []string{own}
	} else if own != "" {
		l.warn(value{file: own}, "it is not read: move it into a folder of its own, which names the workflow")
	}
	if len(files) == 0 || len(files) > maxWorkflows {
		l.fail(value{file: path}, "it holds %d workflows: put from 1 to %d in it, each as NAME/%s. In a container, check the mount", len(files), maxWorkflows, workflowFile)
		return
	}
	around := l.surroundings(homes)
	for _, file := range files {
		l.load(file, around)
	}
}

// findWorkflows passes over the other folders of a project, such as Artifacts.
func (l *loader) findWorkflows(root folder) (files []string) {
	if root.find(workflowFile) == "" {
		l.warnOfStrays(root)
	}
	for _, name := range root.names {
		path := filepath.Join(root.path, name)
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			continue
		}
		if f, err := list(path); err != nil {
			l.warn(value{file: path}, "it cannot be read (%v): check its permissions, if it holds a workflow", errors.Unwrap(err))
		} else if file := f.find(workflowFile); file != "" {
			files = append(files, file)
		} else {
			l.warnOfStrays(f)
		}
	}
	return files
}

var looksLikeWorkflow = regexp.MustCompile(`(?i)workflow.*\.json`)

func (l *loader) warnOfStrays(f folder) {
	for _, name := range f.names {
		if looksLikeWorkflow.MatchString(name) {
			l.warn(value{file: filepath.Join(f.path, name)}, "it is not read: a workflow's file is NAME/%s", workflowFile)
		}
	}
}

// A count in this pattern would cost every start of the program 3 MB.
var workflowName = regexp.MustCompile(`^[\pL\pN_().-]+$`)

func (l *loader) load(file string, around *surroundings) {
	absolute, _ := filepath.Abs(file) // without it, the name is refused
	name := filepath.Base(filepath.Dir(absolute))
	root := l.read(file)
	before := l.Errors
	if other, twice := l.paths[strings.ToLower(name)]; twice {
		l.fail(value{file: file}, "%s has the name %q too: rename one of the folders", other, name)
	} else if !workflowName.MatchString(name) || utf8.RuneCountInString(name) > 80 {
		l.fail(value{file: file}, "its folder cannot name a workflow: use up to 80 letters, digits and - _ . ( )")
	}
	l.paths[strings.ToLower(name)] = file
	if !root.given() {
		return
	}
	if w := l.workflow(name, root, around); w != nil && l.Errors == before {
		l.workflows = append(l.workflows, w)
	}
}

func (l *loader) read(file string) value {
	l.files = append(l.files, file)
	data, err := jsonfile.Read(file)
	if err != nil {
		l.fail(value{file: file}, "%v", err)
		return value{file: file}
	}
	return l.parse(file, data)
}
