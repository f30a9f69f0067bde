//! Markdown tables that also read well in a terminal.

/// The table with an empty line above it, or nothing if it has no lines.
pub fn table(heading: &[&str], lines: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut lines: Vec<_> = lines.into_iter().collect();
    if lines.is_empty() {
        return String::new();
    }
    lines.insert(0, heading.iter().map(|cell| cell.to_string()).collect());
    let width = |column: usize| lines.iter().map(|line| line[column].len()).max();
    let widths: Vec<_> = (0..heading.len()).filter_map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());

    let mut text = String::from("\n");
    for line in lines {
        for (cell, width) in line.iter().zip(&widths) {
            text += &format!("| {cell:width$} ");
        }
        text += "|\n";
    }
    text
}
