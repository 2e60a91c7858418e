// Preparing, training and using a line reader, on a script of three drawn letters.
#include <fmt/format.h>

#include "cli/with_mpi.h"
#include "limn/core/random.h"
#include "limn/image/text_line.h"

namespace limn::test {
namespace {

constexpr int kLetterWidth = 10;
constexpr int kLineHeight = 16;

/// An a is a low block, a b a high one, and any other letter a tall one.
void draw_letters(TextLine& paper, int left, int top, std::string_view text) {
  for (const char letter : text) {
    for (int y = letter == 'a' ? 9 : 3; letter != ' ' && y < (letter == 'b' ? 7 : 13); ++y)
      std::fill_n(&paper.grey[(top + y) * paper.width + left + 2], 6, 30);
    left += kLetterWidth;
  }
}

TextLine blank_paper(int width, int height) {
  return {width, height, std::vector<uint8_t>(static_cast<size_t>(width) * height, 230)};
}

std::string drawn_line(std::string_view text) {
  TextLine paper = blank_paper(kLetterWidth * static_cast<int>(text.size()), kLineHeight);
  draw_letters(paper, 0, 0, text);
  return encode_png(to_picture(paper));
}

template <class Base>
class WithLines : public Base {
 protected:
  void SetUp() override {
    Base::SetUp();
    if (this->IsSkipped()) return;
    Random random(1, "lines");
    std::string table;
    for (int line = 0; line < 60; ++line) {
      std::string text;
      for (int64_t left = 6 + random.below(3); left > 0; --left) text += "abc"[random.below(3)];
      text.insert(1 + random.below(4), " ");
      this->folder.write(fmt::format("lines/{}.png", line), drawn_line(text));
      table += fmt::format("{} {}\n", line, text);
    }
    this->folder.write("text.txt", table);
    const Outcome outcome = run_limn(
        kPrepro + Words{"--captions=text.txt", "--num_val=4", "--num_test=8"}, this->launch);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  static Words training(const Words& flags) {
    return Words{"train",
                 "--input_h5=data.h5",
                 "--input_json=data.json",
                 "--line_height=8",
                 "--cnn_num_features=8",
                 "--cnn_maxpool_size=2",
                 "--rnn_num_layers=1",
                 "--rnn_num_units=16",
                 "--warmup_iters=4",
                 "--cosine_decay=0",
                 "--losses_log_every=1"} +
           flags;
  }

  /// The prepared lines, as "name split symbols".
  Words prepared(const Words& flags) {
    this->run_json(kPrepro + flags);
    const Json catalogue = Json::parse(read_file(this->folder / "data.json"));
    Words lines;
    for (const Json& line : catalogue["lines"])
      lines.push_back(fmt::format("{} {} {}", line["name"].get<std::string>(),
                                  line["split"].get<std::string>(),
                                  line["symbols"].get<std::string>()));
    return lines;
  }

  /// Draws page.png, and describes its two lines in page.xml and alto.xml.
  void write_pages() {
    TextLine paper = blank_paper(120, 60);
    draw_letters(paper, 20, 10, "abc cab");
    draw_letters(paper, 20, 26, "ba ccab");
    this->folder.write("pages/page.png", encode_png(to_picture(paper)));
    this->folder.write("pages/page.xml", R"(<pc:PcGts xmlns:pc="x">
      <pc:Page imageFilename="C:\scans\page.png" imageWidth="240" imageHeight="120"><pc:TextRegion>
      <pc:TextLine id="one"><pc:Coords points="40,20 180,52"/>
        <pc:TextEquiv><pc:Unicode>abc &amp;ab</pc:Unicode></pc:TextEquiv></pc:TextLine>
      <pc:TextLine id="two"><pc:Coords points="40,52 180,84"/><pc:TextStyle/></pc:TextLine>
      <pc:TextEquiv><pc:Unicode>stale</pc:Unicode></pc:TextEquiv>
      </pc:TextRegion></pc:Page></pc:PcGts>)");
    this->folder.write("pages/alto.xml", R"(<alto><fileName>page.png</fileName><Page>
      <TextLine ID="one" HPOS="20" VPOS="26" WIDTH="70" HEIGHT="16">
      <String CONTENT="ba"/><SP/><String CONTENT="ccab"/></TextLine></Page></alto>)");
    this->folder.write("pages/mets.xml", "<mets/>");
  }

  const Words kPrepro{"prepro", "--task=transcribe"};
};

using Transcribe = WithLines<TinyRun>;
using TranscribeOnDevice = WithLines<TinyRunOnEveryDevice>;
using TranscribeOnRanks = WithLines<Ranks>;
using ::testing::ElementsAre;

TEST_F(Transcribe, LearnsKeepsTheBestByCerAndReadsLinesAndPages) {
  const Json result =
      run_json(training({"--augment=none", "--learning_rate=0.01", "--max_iters=900",
                         "--save_checkpoint_every=30", "--patience=0"}));
  EXPECT_EQ(result["best_metric"], "CER");
  EXPECT_EQ(result["best_score"], 0);
  EXPECT_GT(result["best_iter"], 30);
  const Json scored = run_json({"eval", "--model", kLast, "--language_model=data.json"});
  EXPECT_EQ(scored["lines"], 8);
  EXPECT_EQ(scored["metrics"]["CER"], 0);
  EXPECT_THAT(scored["decoding"].get<std::string>(), HasSubstr("6-gram"));

  const Words transcribe{"transcribe", "--model", kLast};
  folder.write("a line.png", drawn_line("cab bac"));
  const Json line = run_json(transcribe + Words{"a line.png"});
  EXPECT_EQ(line["text"], "cab bac");
  EXPECT_EQ(line["symbols"][3], "<space>");
  EXPECT_GT(line["confidence"], 0.5);
  EXPECT_NEAR(line["words"][1]["box"][0], 35, 10);
  for (const char* format : {"--json", "--table", "--beam_size=3"}) {
    folder.write("out.txt", run(transcribe + Words{format, "lines"}).out);
    const Json score =
        run_json({"score", "--task=transcribe", "--references=text.txt", "--predictions=out.txt"});
    EXPECT_EQ(score["lines"], 60) << format;
    EXPECT_LT(score["metrics"]["CER"], 2) << format;
  }

  write_pages();
  EXPECT_EQ(
      run(transcribe + Words{"pages", "--output_dir=read"}).out,
      "pages/alto.xml#one\tba ccab\npages/page.xml#one\tabc cab\npages/page.xml#two\tba ccab\n");
  EXPECT_THAT(read_file(folder / "read/page.xml"),
              AllOf(HasSubstr("<pc:Word id=\"two_w2\">"), HasSubstr(">abc cab\nba ccab<")));
  EXPECT_THAT(read_file(folder / "read/alto.xml"), HasSubstr("<String CONTENT=\"ccab\" HPOS="));
  EXPECT_EQ(run_json({"score", "--task=transcribe", "--references=pages/page.xml",
                      "--predictions=read/page.xml"})["edits"]["CER"]["substitutions"],
            1);
  EXPECT_THAT(failure(transcribe + Words{"pages", "--output_dir=pages"}),
              HasSubstr("never replaced"));

  EXPECT_THAT(run(kPrepro + Words{"--captions=read", "--num_val=0"}).err,
              HasSubstr("its text is a model's"));

  folder.write("more/1.png", drawn_line("ab"));
  EXPECT_THAT(failure(transcribe + Words{"--table", "lines", "more"}),
              HasSubstr("would both be '1'"));

  const Outcome partly = run(transcribe + Words{"missing.png", "a line.png"});
  EXPECT_EQ(partly.status, 1);
  EXPECT_EQ(partly.out, "a line.png\tcab bac\n");
}

TEST_P(TranscribeOnDevice, ResumesBitForBitWithDistortionsAndAnAdversary) {
  const Words flags{"--save_checkpoint_every=3", "--val_images_use=1", "--batch_size=2",
                    "--rnn_num_units=4", "--adversarial_weight=0.5"};
  run_json(training(flags + Words{"--max_iters=5", "--id=alone"}));
  run_json(training(flags + Words{"--max_iters=3"}));
  EXPECT_EQ(run_json({"train", "--resume", "--max_iters=5"})["resumed_from"], 3);
  EXPECT_TRUE(read_tensors(kLast) == read_tensors(kAlone));
}

LIMN_TEST_ON_EVERY_BACKEND(TranscribeOnDevice);

TEST_F(TranscribeOnRanks, ThreeEqualOneProcess) {
  const Words flags = device_flags + Words{"--optim=sgd", "--learning_rate=0.1", "--max_epochs=1",
                                           "--adversarial_weight=0.5"};
  run_json(training(flags + Words{"--id=alone"}));
  const Outcome outcome = finish(mpirun(std::vector(3, training(flags))));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  expect_like_one_process();
}

TEST_F(Transcribe, PreparesLaiasTablesAndListsAsTheyAre) {
  folder.write("syms.txt", "<eps>   0\n<ctc>   1\n@ 2\na 3\ns_pt 4\nunused 5\n");
  folder.write("lang/char.txt", "0 a @ s_pt\r\n1 a a\r\n2 a\r\n");
  folder.write("tr.lst", "lines/0.png\n9\n");
  folder.write("va.lst", "1\n");
  const Words laia{"--captions=lang/char.txt", "--symbols=syms.txt", "--images_root=.",
                   "--train_list=tr.lst"};
  EXPECT_THAT(prepared(laia + Words{"--val_list=va.lst"}),
              ElementsAre("0 train a <space> s_pt", "1 val a a"));
  EXPECT_THAT(run(kPrepro + laia + Words{"--val_list=va.lst"}).err,
              HasSubstr("9: tr.lst lists it, but it has no transcript"));
  EXPECT_THAT(failure(kPrepro + laia + Words{"--val_list=tr.lst"}),
              HasSubstr("for both train and val"));
  EXPECT_THAT(failure(kPrepro + Words{"--captions=text.txt", "--symbols=syms.txt", "--num_val=1"}),
              HasSubstr("line 1 of text.txt has the symbol"));
}

TEST_F(Transcribe, AnIdMayHaveSpacesButNotTwoTranscripts) {
  folder.write("scan (1)-4.png", drawn_line("ab"));
  folder.write("scan (1)-5.png", drawn_line("ba"));
  folder.write("copies.txt", "scan (1)-4 a 1\nscan (1)-5 17 b\n");
  EXPECT_THAT(prepared({"--captions=copies.txt", "--train_list=copies.txt", "--num_val=0"}),
              ElementsAre("scan (1)-4 train a <space> 1", "scan (1)-5 train 1 7 <space> b"));
  folder.write("twice.txt", "0 ab\n0 ba\n");
  EXPECT_THAT(failure(kPrepro + Words{"--captions=twice.txt", "--num_val=0"}),
              HasSubstr("line 2 of twice.txt give different"));
}

TEST_F(Transcribe, APictureOfAnotherFolderNeverStandsIn) {
  folder.write("t.txt", "lines/0.png ab\nother/1.png ba\n");
  EXPECT_THAT(prepared({"--captions=t.txt", "--num_val=0"}), ElementsAre("lines/0.png train a b"));
}

TEST_F(Transcribe, AScoreDoesNotDependOnTheFilesForms) {
  folder.write("at.txt", "1 a @ b s_pt @ c\n");
  folder.write("named.txt", "1 a <space> b s_et <space> c\n");
  folder.write("printed.json",
               R"({"file":"x/1.png","text":"a bs_et c","symbols":["a","@","b","s_et","@","c"]})");
  for (const char* predictions : {"named.txt", "printed.json"}) {
    const Json score = run_json(
        {"score", "--task=transcribe", "--references=at.txt", "--predictions", predictions});
    EXPECT_DOUBLE_EQ(score["metrics"]["CER"], 100.0 / 6) << predictions;
  }
}

TEST_F(Transcribe, EvalLeavesOutTheLinesThatWereTrainedOn) {
  run_json(training({"--max_iters=1", "--optim=rmsprop"}));
  EXPECT_EQ(read_metadata(kBest)["settings"]["weight_decay"], 0);
  run_json(kPrepro + Words{"--captions=text.txt", "--num_val=20"});
  const Json scored = run_json({"eval", "--model", kBest});
  EXPECT_EQ(scored["lines"], 12);
  EXPECT_EQ(scored["left_out"], 8);
  EXPECT_THAT(failure({"train", "--captions=text.txt", "--start_from", kBest}, 2),
              HasSubstr("--task transcribe"));
}

TEST_F(Transcribe, PreparesSidecarsTablesAndPages) {
  folder.write("kraken/x.bin.png", drawn_line("ab"));
  folder.write("kraken/x.gt.txt", "a b\n");
  folder.write("t.csv", "file,text\nlines/3.png,\"c, a\"\n");
  write_pages();
  EXPECT_THAT(prepared({"--captions", "kraken", "t.csv", "pages", "--num_val=0"}),
              ElementsAre("kraken/x.gt.txt train a <space> b", "lines/3.png train c , <space> a",
                          "pages/alto.xml#one train b a <space> c c a b",
                          "pages/page.xml#one train a b c <space> & a b"));
}

TEST_F(Transcribe, TheAlphabetGrowsWhenAModelIsFineTunedAndThatRunResumes) {
  run_json(training({"--max_iters=2", "--id=first"}));
  folder.write("more.txt", "0 xa\n1 ax\n2 x\n");
  run_json(kPrepro + Words{"--captions=more.txt", "--num_val=1"});
  run_json(training({"--start_from=model_idfirst.safetensors", "--max_iters=0"}));
  EXPECT_EQ(run_json({"info", kLast})["vocab_size"], 5);
  const auto before = read_tensors("model_idfirst.safetensors").at("linear.weight");
  const auto after = read_tensors(kLast).at("linear.weight");
  EXPECT_TRUE(std::equal(before.begin(), before.end(), after.begin()));
  EXPECT_EQ(run_json({"train", "--resume", "--max_iters=1"})["iter"], 1);
}

TEST_F(Transcribe, TheRecipesTheDoctorAndTheBenchmarkTakeItAndFaultsAreNamed) {
  const Words data{"--input_h5=data.h5", "--input_json=data.json"};
  const Outcome doctor = run(Words{"doctor", "--config=washington"} + data);
  EXPECT_EQ(doctor.status, 0) << doctor.out;
  EXPECT_THAT(doctor.out, HasSubstr("training, validation"));
  EXPECT_GT(run_json(Words{"bench", "--seconds=0", "--config=handwriting"} +
                     data)["jobs"]["train"]["lines_per_s"],
            0);
  EXPECT_THAT(failure(training({"--line_height=4", "--cnn_num_features=8 8 8"}), 2),
              HasSubstr("by convolution 3"));
  EXPECT_THAT(failure(training({"--augment=flip"}), 2), HasSubstr("spoil writing"));
  run_json(training({"--max_iters=1"}));
  EXPECT_THAT(failure({"caption", "--model", kBest, "lines"}, 2), HasSubstr("is a line reader"));
  run_json({"eval", "--model", kBest});
  EXPECT_THAT(read_file(folder / "vis/index.html"), HasSubstr("<ins>a</ins>"));
}

}  // namespace
}  // namespace limn::test
