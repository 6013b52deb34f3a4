// Package xlsx reads the stored values of Excel workbooks, with excelize.
//
// That library unpacks a whole workbook into memory, allocates by the numbers in it, and takes a sheet that is cut short
// for one with fewer rows. So it is given only the parts that one sheet needs, each after a check. Its row iterator
// does not tell a date from a number either, so the check of a sheet also notes what each cell holds.
package xlsx

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/trainhost/trainhost/internal/files"
)

// Admit is asked before an allocation, about all the memory that a Workbook then takes.
type Admit = func(bytes int64) error

// Workbook is a file whose sheets have been listed. It is not safe for concurrent use.
type Workbook struct {
	// Sheets lacks those that are only a chart.
	Sheets []Sheet

	archive *archive
	library *excelize.File
	// formats has for each of the workbook's styles what a number in it is.
	formats []kind
	// countsFrom1904 says where its dates start, and recalculates that Excel is asked to compute its formulas on opening it.
	countsFrom1904, recalculates bool
}

// Sheet is one of a workbook's tabs.
type Sheet struct {
	Name     string
	IsHidden bool
	part     string
}

// The parts of a workbook that have fixed names.
const (
	workbookPart  = "xl/workbook.xml"
	relationsPart = "xl/_rels/workbook.xml.rels"
	stylesPart    = "xl/styles.xml"
	stringsPart   = "xl/sharedStrings.xml"
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("the workbook is damaged (%.160s); copy it again, or open and save it in a spreadsheet program",
		fmt.Sprintf(format, args...))
}

// Open lists the sheets of a file that has size bytes.
func Open(source io.ReaderAt, size int64, admit Admit) (*Workbook, error) {
	parts, err := openArchive(source, size, admit)
	if err != nil {
		return nil, err
	}
	w := &Workbook{archive: parts}
	sheetParts, err := w.openLibrary()
	if err != nil {
		return nil, err
	}
	book := w.library.WorkBook
	for _, sheet := range book.Sheets.Sheet {
		part, isWorksheet := sheetParts[sheet.ID]
		if isWorksheet {
			w.Sheets = append(w.Sheets, Sheet{Name: sheet.Name, IsHidden: sheet.State != "" && sheet.State != "visible", part: part})
		}
	}
	if len(w.Sheets) == 0 {
		return nil, errors.New("the workbook has no sheet with cells")
	}
	w.countsFrom1904 = book.WorkbookPr != nil && book.WorkbookPr.Date1904
	w.recalculates = book.CalcPr != nil && book.CalcPr.FullCalcOnLoad != nil && *book.CalcPr.FullCalcOnLoad
	w.formats = numberFormats(w.library)
	return w, nil
}

// rootRelations tells the library where the workbook is, so that it parses no part that has not been checked.
const rootRelations = `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">` +
	`<Relationship Id="rId1" Type="` + excelize.SourceRelationshipOfficeDocument + `" Target="` + workbookPart + `"/></Relationships>`

// openLibrary opens a copy of the workbook whose sheets are empty. It returns the part of each by its relation's id.
func (w *Workbook) openLibrary() (sheetParts map[string]string, err error) {
	contents := map[string][]byte{}
	for _, name := range []string{workbookPart, relationsPart, stylesPart} {
		if contents[name], err = w.archive.loadStructure(name); err != nil {
			return nil, err
		}
	}
	// The library compares each sheet with each relation.
	const mostPairs = 1 << 27
	if countTags(contents[workbookPart])*countTags(contents[relationsPart]) > mostPairs {
		return nil, errors.New("the workbook has too many sheets and names; copy the table into a new one")
	}
	if sheetParts, err = findSheets(contents[relationsPart]); err != nil {
		return nil, err
	}
	for _, part := range sheetParts {
		contents[part] = nil
	}
	contents["_rels/.rels"] = []byte(rootRelations)

	var reduced bytes.Buffer // writing to it cannot fail
	packer := zip.NewWriter(&reduced)
	for name, content := range contents {
		member, err := packer.CreateHeader(&zip.FileHeader{Name: name})
		if err != nil {
			return nil, damaged("%v", err)
		}
		_, _ = member.Write(content)
	}
	_ = packer.Close()
	// With both limits alike, the library writes no temporary file.
	size := int64(reduced.Len())
	w.library, err = excelize.OpenReader(&reduced, excelize.Options{RawCellValue: true, UnzipSizeLimit: size, UnzipXMLSizeLimit: size})
	if err != nil {
		return nil, damaged("%v", err)
	}
	return sheetParts, nil
}

// findSheets returns the part of each relation that leads to a sheet with cells. The library keeps that to itself.
func findSheets(relations []byte) (map[string]string, error) {
	var listed struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Type   string `xml:",attr"`
			Target string `xml:",attr"`
		}
	}
	if err := xml.Unmarshal(relations, &listed); err != nil {
		return nil, damaged("%s: %v", relationsPart, err)
	}
	parts, seen := map[string]string{}, map[string]bool{}
	for _, relation := range listed.Relationship {
		if seen[relation.ID] {
			return nil, damaged("two of its parts have the id %q", relation.ID)
		}
		seen[relation.ID] = true
		if !strings.HasSuffix(relation.Type, "/worksheet") {
			continue
		}
		target := strings.ReplaceAll(relation.Target, `\`, "/")
		if !path.IsAbs(target) {
			target = path.Join("/xl", target)
		}
		parts[relation.ID] = path.Clean(target)[1:]
	}
	return parts, nil
}

// The first bytes of a workbook: a zip archive, or the container of Excel 97, in which newer versions wrap what they encrypt.
const (
	zipMagic = "PK"
	oldMagic = "\xd0\xcf\x11\xe0"
)

// MayBeWorkbook reports whether a file that starts with head may be one, of any version of Excel.
func MayBeWorkbook(head []byte) bool {
	return bytes.HasPrefix(head, []byte(zipMagic+"\x03\x04")) || bytes.HasPrefix(head, []byte(oldMagic))
}

func openArchive(source io.ReaderAt, size int64, admit Admit) (*archive, error) {
	head := make([]byte, min(size, 64))
	if _, err := io.ReadFull(io.NewSectionReader(source, 0, size), head); err != nil {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte(oldMagic)) {
		return nil, errors.New("this workbook has a password, or the old .xls format; save it as .xlsx without one, or as CSV")
	}
	if !bytes.HasPrefix(head, []byte(zipMagic)) {
		if err := files.Diagnose(head); err != nil {
			return nil, err
		}
		return nil, errors.New("this is not an Excel workbook; give it the ending of its own format, such as .csv")
	}
	listed, err := files.OpenZip(source, size)
	if errors.Is(err, zip.ErrFormat) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return nil, files.ErrCutShort
	}
	if err != nil {
		return nil, damaged("%v", err)
	}
	parts := newArchive(listed, size, admit)
	switch {
	case parts.find(workbookPart) != nil:
		return parts, nil
	case parts.find("xl/workbook.bin") != nil, parts.find("mimetype") != nil: // .xlsb and .ods
		return nil, errors.New("this kind of spreadsheet is not supported; save it as .xlsx or as CSV")
	}
	return nil, errors.New("this is a zip archive, but no Excel workbook; unpack it, or save the table as .xlsx")
}
