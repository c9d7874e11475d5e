#include "cli/jobfile/formats/csv.h"

#include "absl/strings/str_join.h"
#include "cli/jobfile/formats/csv_array.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

// Cells joined by "|", and rows by "/".
absl::StatusOr<std::string> CellsOf(std::string_view text,
                                    cli::CsvDialect dialect = {}) {
  std::vector<std::string> rows;
  absl::Status status =
      cli::ReadCsv(text, dialect, [&](const cli::CsvRow& row) {
        rows.push_back(absl::StrJoin(row.cells, "|"));
        return absl::OkStatus();
      });
  if (!status.ok()) return status;
  return absl::StrJoin(rows, "/");
}

TEST(Csv, EveryWayOfSavingATableGivesTheSameCells) {
  for (const char* text :
       {"a,b\n0.5,x y\n-2,",
        "\xEF\xBB\xBF\"a\",\"b\"\r\n0.5,\"x y\"\r\n-2,\"\"\r\n",
        "a,b\r0.5,x y\r-2,\r", "a;b\n0.5;x y\n-2;\n", "a;b\n0,5;x y\n-2;\n",
        "a\tb\n0,5\tx y\n-2\t\n", "sep=|\na|b\n0.5|x y\n-2|\n",
        "\n;;\na;b;\n\n0.5;x y;\n  \n;;\n-2;;\n\n",
        "a, b\n 0.5\u00A0, \"x y\" \n-2 , \n"}) {
    EXPECT_EQ(CellsOf(text).value_or("refused"), "a|b/0.5|x y/-2|") << text;
  }
  EXPECT_EQ(CellsOf("\"a;\",b\n\"x,\n\"\"y\"\"\",5\" disk").value(),
            "a;|b/x,\n\"y\"|5\" disk");
}

TEST(Csv, WhatCouldMeanTwoThingsIsRefusedUntilItIsSettled) {
  for (const auto& [text, why] :
       {std::pair("a;b\n1,500;2",
                  R"(line 2 has "1,500", with a decimal comma)"),
        {"a,b\n\"0,5\",2", R"(line 2 has "0,5")"},
        {"a,b\n\"1,234.5\",2", "thousands separator"},
        {"a;b\n0,5;1\n1.500;2", R"(line 3 has "1.500" among decimal commas)"},
        {"a;b\n1.234;12.500\n980;1.000",
         R"(line 2 has "1.234", with a decimal point)"},
        {"a\n0,5", "line 2 has 2 cells, and line 1 has 1"},
        {"Title\n\na,b\n1,2", "line 3 has 2 cells"},
        {"a,b\n\"x\ny\",1\n2", "line 4 has 1 cell,"},
        {"a,b\n1,\"2\n3,4", "line 2 opens a quote"},
        {"a,b\n\"1\"2,3", "line 2 has text after a closing quote"},
        {"a\ncaf\xE9", "line 2 is not UTF-8"},
        {"\n,,\n", "no rows"}}) {
    EXPECT_TRUE(Fails(CellsOf(text), kInvalidArgument, why)) << text;
  }
  EXPECT_EQ(CellsOf("a;b\n1,500;2", {.decimal = ','}).value(), "a|b/1.500|2");
  EXPECT_EQ(CellsOf("1.234;2", {.decimal = '.'}).value(), "1.234|2");
  EXPECT_EQ(CellsOf("1.234;2\n3;0.500").value(), "1.234|2/3|0.500");
  EXPECT_EQ(CellsOf("1.234,2").value(), "1.234|2");
  EXPECT_EQ(CellsOf("0,5\n1,5", {.decimal = ','}).value(), "0.5/1.5");
  EXPECT_EQ(CellsOf("a,b\n\"4,4\",2", {.decimal = '.'}).value(), "a|b/4,4|2");
}

TEST(Csv, EveryRealDtypeComesBackBitForBit) {
  for (const cli::Dtype& dtype : cli::Dtype::All()) {
    if (dtype.kind == 'c' || dtype.kind == 'b') continue;
    cli::Array array{{dtype, {100, 3}}, RandomBytes(300 * dtype.size)};
    // No NaN, whose payload text does not keep.
    for (size_t i = 1; i <= 300 && dtype.kind == 'f'; ++i) {
      array.data[(i * dtype.size) - 1] &= ~0x08;
    }
    const cli::Array read =
        cli::DecodeCsv(cli::EncodeCsv(array, ',').value(), dtype).value();
    EXPECT_TRUE(read.layout == array.layout && read.data == array.data)
        << dtype.name;
  }
}

TEST(Csv, ACellThatItsDtypeCannotHoldIsNamed) {
  for (const auto& [text, dtype, why] :
       {std::tuple("1,256", "uint8", "line 1, column 2: uint8 cannot hold 256"),
        {"-129", "int8", "cannot hold -129"},
        {"-1", "uint64", "cannot hold -1"},
        {"1.5", "int32", "cannot hold 1.5"},
        {"9007199254740993.0", "int64", "cannot hold"},
        {"2", "bool", "cannot hold 2"},
        {"70000", "float16", "cannot hold 70000"},
        {"1e999", "float64", "is not a number"},
        {"1O\n2", "float32", R"("1O" is not a number)"},
        {"NA\n2", "float32", R"("NA" is not a number)"},
        {"#DIV/0!\n2", "float32", R"("#DIV/0!" is not a number)"},
        {"#VALUE!,#NUM!,#NAME?,#N/A,####,Err:502\n1,2,3,4,5,6", "float32",
         "line 1, column 1"},
        {"a\n1\n\"\"\n2", "float32", "line 3 has only empty cells"},
        {"a,b\n,\n\n1,2", "float32", "line 2 has only empty cells"},
        {"1\r\n\r\n2\r\n", "float32", "line 2 is blank"},
        {"a\n \n1\n2", "float32", "line 2 is blank"},
        {"1\r\r\n2\r\r\n\r\r\n3", "float32", "line 3 is blank"},
        {",\n1,2", "float32", "line 1 has only empty cells"},
        {"x,1\n2,3", "float32", R"("x" is not a number)"},
        {"1,2\n,3", "float32", "line 2, column 1: the cell is empty"},
        {",a\n0,7", "float32", "like an index"},
        {"a,b", "float32", "no numbers"}}) {
    EXPECT_TRUE(Fails(cli::DecodeCsv(text, *cli::Dtype::Named(dtype)),
                      kInvalidArgument, why))
        << text;
  }
  EXPECT_EQ(
      cli::DecodeCsv(",a,b\n0,7,8.0", cli::kUint8, {.columns = {"b", "a"}})
          .value()
          .data,
      "\10\7");
  EXPECT_EQ(
      cli::DecodeCsv("0,1\n2,3", cli::kUint8, {.header = true}).value().data,
      "\2\3");
}

TEST(Csv, EmptyRowsAroundTheDataAndSavetxtsHeaderAreHarmless) {
  for (const auto& [text, column] :
       {std::pair(",\na,b\n1,2\n\n3,4\n,\n\"\"\n", "a"),
        {"\n\na\n1\n3\n\n\n", "a"},
        {"sep=;\na\n1\n3", "a"},
        {"a\r\r\n1\r\r\n3\r\r\n", "a"},
        {"# a,b\n1,2\n3,4", "a"},
        {"# of items,b\n1,2\n3,4", "# of items"}}) {
    EXPECT_EQ(
        cli::DecodeCsv(text, cli::kUint8, {.columns = {column}}).value().data,
        "\1\3")
        << text;
  }
}

}  // namespace

}  // namespace farshore
