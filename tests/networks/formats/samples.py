"""One small network as each program writes it: A is (.3, .7), and B given A is (.9, .1) or (.2, .8)."""

BIF = """network n {
}
variable A {
  type discrete [ 2 ] { y, n };
}
variable B {
  type discrete [ 2 ] { t, f };
}
probability ( A ) {
  table 0.3, 0.7;
}
probability ( B | A ) {
  (y) 0.9, 0.1;
  (n) 0.2, 0.8;
}
"""

JAVABAYES = """// Bayesian network
network "n" { //2 variables and 2 probability distributions
\tproperty "credal-set constant-density-bounded 1.1" ;
\tproperty url = http://example.org/a ;
}
variable  "A" { //2 values
\ttype discrete[2] {  "y"  "n" };
\tproperty "position = (218, 195); { }" ;
}
/* The child,
   with "one" parent. */
variable  "B" { //2 values
\ttype discrete[2] {  "t"  "f" };
}
probability (  "B"  "A" ) { //2 variable(s) and 4 values
\ttable 0.9 0.2 0.1 0.8 ;
}
probability (  "A" ) { //1 variable(s) and 2 values
\ttable
\t\t3.0E-1 // p(y | evidence )
\t\t.7; // p(n | evidence );
}
"""

HUGIN = """class n
{
    inputs = ();
    node_size = (80 40);
    HR_Desc = "100% \\"made up\\"; see { this }";

    node A
    {
\tlabel = "";
\tposition = (984 176);
\tstates = ("y" "n");
\tHR_LinkMode = "[B:0]";
    }

    discrete node B
    {
\tstates = ("t" "f");
    }

    potential (A)
    {
\tdata = ( 0.3 0.7 );
\texperience = 10;
    }

    potential (B | A)
    {
\tdata
\t    = (( 0.9 0.1 )\t%  A=y
\t       ( 0.2 0.8 ));\t%  A=n
\texperience = ( 1\t%  A=y
\t\t       1 );\t%  A=n
    }
} % class n
"""

BNLEARN_NET = """net \n{ \n}
node A \n{
  states = ( "y" "n" );
}
node B \n{
  states = ( "t" "f" );
}
potential ( A ) \n{
  data = ( 0.3 0.7 );
}
potential ( B | A ) \n{
  data = ((0.9 0.1)(0.2 0.8)) ;
}
"""

WEKA = """<?xml version="1.0"?>
<!-- DTD for the XMLBIF 0.3 format -->
<!DOCTYPE BIF [
\t<!ELEMENT BIF ( NETWORK )*>
\t<!ATTLIST VARIABLE TYPE (nature|decision|utility) "nature">
]>
<BIF VERSION="0.3">
<NETWORK>
<NAME>n</NAME>
<VARIABLE><NAME>A</NAME><OUTCOME>y</OUTCOME><OUTCOME>n</OUTCOME><PROPERTY>a note</PROPERTY></VARIABLE>
<VARIABLE TYPE="nature"><NAME> B </NAME><OUTCOME>t</OUTCOME><OUTCOME>f</OUTCOME></VARIABLE>
<DEFINITION><FOR>A</FOR><TABLE>0.3 0.7</TABLE></DEFINITION>
<DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN><TABLE>
0.9 0.1 <!-- y -->
0.2 0.8
</TABLE></DEFINITION>
</NETWORK>
</BIF>
"""

GENIE = """<?xml version="1.0" encoding="ISO-8859-1"?>
<smile version="1.0" id="n" numsamples="10000">
<nodes>
<cpt id="A" diagtype="target"><state id="y" fault="true" /><state id="n" />
<probabilities>0.3 0.7</probabilities><property id="note">text</property></cpt>
<cpt id="B"><state id="t" /><state id="f" /><parents>A</parents>
<probabilities>0.9 0.1 0.2 0.8</probabilities></cpt>
</nodes>
<extensions><genie version="1.0" app="GeNIe 4.1" name="n"><node id="A"><name>A</name></node></genie>
</extensions>
</smile>
"""

ALL = {
    "bnlearn BIF": BIF,
    "JavaBayes": JAVABAYES,
    "Hugin": HUGIN,
    "bnlearn NET": BNLEARN_NET,
    "Weka": WEKA,
    "GeNIe": GENIE,
}
